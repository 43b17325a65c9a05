package engine_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

func TestFailureOfTheLogIsLoggedOnce(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	disk := fault.NewDisk(1)
	db := Open(t, disk.Store(), freshet.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	Check(t, WritePair(db, 1))
	disk.Inject(fault.Fault{Ops: fault.Sync, Name: "/log/"})
	WantError(t, WritePair(db, 2), freshet.ErrFailed)
	WantError(t, db.Sync(t.Context()), freshet.ErrFailed)
	if strings.Count(log.String(), "level=ERROR") != 1 {
		t.Errorf("the log has %q", log.String())
	}
}
