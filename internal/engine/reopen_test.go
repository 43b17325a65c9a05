package engine_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// The manual's answer to ErrFailed is Close and then Open, with no takeover.
func TestReopenAfterOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option freshet.Option
		strike func(*freshet.DB) error
	}{
		"write":    {nil, func(db *freshet.DB) error { return TryPut(db, "t", Rows{1: 1}) }},
		"table":    {nil, func(db *freshet.DB) error { return TryPut(db, "new", Rows{1: 1}) }},
		"flush":    {nil, func(db *freshet.DB) error { return db.Flush(ctx) }},
		"buffered": {freshet.WithBufferedWrites(time.Hour), func(db *freshet.DB) error { return errors.Join(TryPut(db, "t", Rows{1: 1}), db.Sync(ctx)) }},
	} {
		for _, closeDuring := range []bool{false, true} {
			Bubble(t, fmt.Sprintf("%s,closeDuring=%t", name, closeDuring), func(t *testing.T) {
				st := NewObjectStore()
				db := Open(t, st, c.option)
				Put(t, db, "t", Rows{1: 1})
				Check(t, db.Sync(ctx))
				outage := st.Inject(fault.Fault{Times: -1})
				WantError(t, c.strike(db), fault.ErrInjected)
				if closeDuring {
					WantError(t, db.Close(), fault.ErrInjected)
					_, err := TryOpen(t, st)
					WantError(t, err, fault.ErrInjected)
					outage.Release()
				} else {
					outage.Release()
					if err := db.Close(); (err != nil) != (name == "buffered") {
						t.Errorf("Close gave %v", err)
					}
					if Must(MainChain(st).Head(ctx)).Writer.Open {
						t.Error("another process would need a takeover")
					}
				}
				db = Open(t, st)
				Put(t, db, "t", Rows{2: 2})
				WantRows(t, db, "t", Rows{1: 1, 2: 2})
				_, err := TryOpen(t, st)
				WantError(t, err, freshet.ErrLocked)
			})
		}
	}
}

func TestOpenAfterOutageDuringOpen(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		st := NewObjectStore()
		db := Open(t, st)
		Put(t, db, "t", Rows{1: 1})
		Check(t, db.Close())
		f.Times = -1
		outage := st.Inject(f)
		if db, err := TryOpen(t, st); err == nil {
			_ = db.Close() // the outage may have begun
		}
		outage.Release()
		WantRows(t, Open(t, st), "t", Rows{1: 1})
		return outage.Fired()
	})
}

func TestFailedWriterLeavesItsSuccessorOpen(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := NewObjectStore()
		failed := Open(t, st)
		Put(t, failed, "t", Rows{1: 1})
		outage := st.Inject(fault.Fault{Times: -1})
		WantError(t, TryPut(failed, "t", Rows{2: 2}), freshet.ErrFailed)
		outage.Release()
		successor := Open(t, st, Takeover)
		Check(t, failed.Close())
		_, err := TryOpen(t, st)
		WantError(t, err, freshet.ErrLocked)
		Put(t, successor, "t", Rows{3: 3})
	})
}

// A Takeover is of the writer that the opener found, not of one that came later.
func TestStalledOpenerSparesNewerWriter(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"nobody", "a closed writer", "a live writer"} {
		t.Run("after "+before, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared, want := store.NewMemory(), Rows{}
				var first, newer *freshet.DB
				if before != "nobody" {
					first, want[0] = Open(t, Process(shared)), 0
					Put(t, first, "t", want)
				}
				if before == "a closed writer" {
					Check(t, first.Close())
				}
				f.Ops = fault.Create // an opener that has yet to read anything is the newer one
				st := Process(shared)
				struck, err := Stall(st, f, func() error { _, err := TryOpen(t, st, Takeover); return err }, func() {
					newer = Open(t, Process(shared), Takeover)
					want[1] = 1
					Put(t, newer, "t", want)
					Upkeep(t, newer)
				})
				if err != nil {
					WantError(t, err, freshet.ErrFenced)
				}
				for id := range int64(40) {
					want[2+id] = 2
					Put(t, newer, "t", Rows{2 + id: 2})
				}
				Check(t, newer.Flush(ctx))
				WantRows(t, Open(t, shared, ReadOnly), "t", want)
				return struck
			})
		})
	}
}

// An opener that loses a slot to a busy writer tries several at once. If it stalls
// there, those must not be the slots that a newer writer is about to use.
func TestStalledFencesSpareNewerWriter(t *testing.T) {
	t.Parallel()
	AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared, want := store.NewMemory(), Rows{}
		write := func(db *freshet.DB) error {
			id := int64(len(want))
			err := TryPut(db, "t", Rows{id: 1})
			if err == nil {
				want[id] = 1
			}
			return err
		}
		busy, st := Open(t, Process(shared)), Process(shared)
		Check(t, write(busy))
		overtaken := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.List, Name: "log", After: true})
		done := make(chan error)
		go func() { _, err := TryOpen(t, st, Takeover); done <- err }()
		<-overtaken.Reached()
		Check(t, write(busy))

		var newer *freshet.DB
		f.Ops, f.Times = fault.Create, -1
		struck, err := Stall(st, f, func() error { overtaken.Release(); return <-done }, func() { newer = Open(t, Process(shared), Takeover) })
		if err != nil {
			WantError(t, err, freshet.ErrFenced)
		}
		for range 40 {
			Check(t, write(newer))
		}
		WantRows(t, Open(t, shared, ReadOnly), "t", want)
		return struck
	})
}
