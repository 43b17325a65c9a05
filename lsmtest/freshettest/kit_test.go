package freshettest_test

import (
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

func TestKit(t *testing.T) {
	for name, o := range freshettest.Variants() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lsmtest.Run(t, freshettest.Factory(o), lsmtest.Config{Histories: 100, Sweeps: 1})
		})
	}
}
