package bbolt

import (
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

func TestTable(t *testing.T) {
	lsmtest.Run(t, Factory(t.TempDir()), lsmtest.Config{
		Require: []lsmtest.Capability{lsmtest.Reopen, lsmtest.Concurrent, lsmtest.Floats, lsmtest.TypedKeys},
	})
}
