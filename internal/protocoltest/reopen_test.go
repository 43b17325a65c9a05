package protocoltest

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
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
		"write":    {nil, func(db *freshet.DB) error { return tryPut(db, "t", rows{1: 1}) }},
		"table":    {nil, func(db *freshet.DB) error { return tryPut(db, "new", rows{1: 1}) }},
		"flush":    {nil, func(db *freshet.DB) error { return db.Flush(ctx) }},
		"buffered": {freshet.WithBufferedWrites(time.Hour), func(db *freshet.DB) error { return errors.Join(tryPut(db, "t", rows{1: 1}), db.Sync(ctx)) }},
	} {
		for _, closeDuring := range []bool{false, true} {
			bubble(t, fmt.Sprintf("%s,closeDuring=%t", name, closeDuring), func(t *testing.T) {
				st := newObjectStore()
				db := open(t, st, c.option)
				put(t, db, "t", rows{1: 1})
				check(t, db.Sync(ctx))
				outage := st.Inject(fault.Fault{Times: -1})
				wantError(t, c.strike(db), fault.ErrInjected)
				if closeDuring {
					wantError(t, db.Close(), fault.ErrInjected)
					_, err := tryOpen(t, st)
					wantError(t, err, fault.ErrInjected)
					outage.Release()
				} else {
					outage.Release()
					if err := db.Close(); (err != nil) != (name == "buffered") {
						t.Errorf("Close gave %v", err)
					}
					if must(mainChain(st).Head(ctx)).Writer.Open {
						t.Error("another process would need a takeover")
					}
				}
				db = open(t, st)
				put(t, db, "t", rows{2: 2})
				wantRows(t, db, "t", rows{1: 1, 2: 2})
				_, err := tryOpen(t, st)
				wantError(t, err, freshet.ErrLocked)
			})
		}
	}
}

func TestOpenAfterOutageDuringOpen(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Fail, func(t *testing.T, f fault.Fault) bool {
		st := newObjectStore()
		db := open(t, st)
		put(t, db, "t", rows{1: 1})
		check(t, db.Close())
		f.Times = -1
		outage := st.Inject(f)
		if db, err := tryOpen(t, st); err == nil {
			_ = db.Close() // the outage may have begun
		}
		outage.Release()
		wantRows(t, open(t, st), "t", rows{1: 1})
		return outage.Fired()
	})
}

func TestFailedWriterLeavesItsSuccessorOpen(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		st := newObjectStore()
		failed := open(t, st)
		put(t, failed, "t", rows{1: 1})
		outage := st.Inject(fault.Fault{Times: -1})
		wantError(t, tryPut(failed, "t", rows{2: 2}), freshet.ErrFailed)
		outage.Release()
		successor := open(t, st, takeover)
		check(t, failed.Close())
		_, err := tryOpen(t, st)
		wantError(t, err, freshet.ErrLocked)
		put(t, successor, "t", rows{3: 3})
	})
}

// A takeover is of the writer that the opener found, not of one that came later.
func TestStalledOpenerSparesNewerWriter(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"nobody", "a closed writer", "a live writer"} {
		t.Run("after "+before, func(t *testing.T) {
			atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared, want := store.NewMemory(), rows{}
				var first, newer *freshet.DB
				if before != "nobody" {
					first, want[0] = open(t, process(shared)), 0
					put(t, first, "t", want)
				}
				if before == "a closed writer" {
					check(t, first.Close())
				}
				f.Ops = fault.Create // an opener that has yet to read anything is the newer one
				st := process(shared)
				struck, err := stall(st, f, func() error { _, err := tryOpen(t, st, takeover); return err }, func() {
					newer = open(t, process(shared), takeover)
					want[1] = 1
					put(t, newer, "t", want)
					upkeep(t, newer)
				})
				if err != nil {
					wantError(t, err, freshet.ErrFenced)
				}
				for id := range int64(40) {
					want[2+id] = 2
					put(t, newer, "t", rows{2 + id: 2})
				}
				check(t, newer.Flush(ctx))
				wantRows(t, open(t, shared, readOnly), "t", want)
				return struck
			})
		})
	}
}

// An opener that loses a slot to a busy writer tries several at once. If it stalls
// there, those must not be the slots that a newer writer is about to use.
func TestStalledFencesSpareNewerWriter(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
		shared, want := store.NewMemory(), rows{}
		write := func(db *freshet.DB) error {
			id := int64(len(want))
			err := tryPut(db, "t", rows{id: 1})
			if err == nil {
				want[id] = 1
			}
			return err
		}
		busy, st := open(t, process(shared)), process(shared)
		check(t, write(busy))
		overtaken := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.List, Name: "log", After: true})
		done := make(chan error)
		go func() { _, err := tryOpen(t, st, takeover); done <- err }()
		<-overtaken.Reached()
		check(t, write(busy))

		var newer *freshet.DB
		f.Ops, f.Times = fault.Create, -1
		struck, err := stall(st, f, func() error { overtaken.Release(); return <-done }, func() { newer = open(t, process(shared), takeover) })
		if err != nil {
			wantError(t, err, freshet.ErrFenced)
		}
		for range 40 {
			check(t, write(newer))
		}
		wantRows(t, open(t, shared, readOnly), "t", want)
		return struck
	})
}
