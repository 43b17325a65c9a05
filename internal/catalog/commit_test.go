package catalog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/manifest"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var ctx = context.Background()

func TestManyTaggersBesideWriter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const taggers, each = 32, 10
		st := NewObjectStore()
		db := Open(t, st)
		Put(t, db, "t", Rows{0: 1})
		var handles []*freshet.DB
		for range taggers {
			handles = append(handles, Open(t, st, Maintenance))
		}
		st.SetLatency(Latency)
		start, done := time.Now(), make(chan struct{})
		var acked [taggers][each]int64
		var written atomic.Int64
		var writing, tagging sync.WaitGroup
		writing.Go(func() {
			for tick := time.Tick(time.Second); ; {
				if err := errors.Join(TryPut(db, "t", Rows{written.Load(): 1}), db.Compact(ctx)); err != nil {
					t.Error(err)
				}
				written.Add(1)
				select {
				case <-done:
					return
				case <-tick:
				}
			}
		})
		for h, handle := range handles {
			tagging.Go(func() {
				for i := range each {
					acked[h][i] = written.Load()
					if err := handle.CreateTag(ctx, fmt.Sprintf("h%d-%d", h, i)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		tagging.Wait()
		t.Logf("%v, beside %d writes: %v", time.Since(start), written.Load(), st.Stats())
		close(done)
		writing.Wait()
		st.SetLatency(0)
		Upkeep(t, db)
		if tags := Must(db.Tags(ctx)); len(tags) != taggers*each {
			t.Fatalf("there are %d tags", len(tags))
		}
		for h := range taggers {
			WantPrefix(t, Snapshot(t, handles[0], freshet.At(fmt.Sprintf("h%d-%d", h, h%each))), acked[h][h%each])
		}
	})
}

// What a later release adds must stop every way in, and must not pass for damage.
func TestUnknownManifestContent(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ old, new, named string }{
		{" 0002 ", " 0003 ", "format version 3"},
		{`"floor":`, `"marvel":1,"floor":`, "marvel"},
		{`"origin":`, `"marvel":1,"origin":`, "marvel"},
		{`"meta":`, `"marvel":1,"meta":`, "marvel"},
		{`"next_id":`, `"marvel":1,"next_id":`, "marvel"},
		{`"type":"int64"`, `"type":"marvel"`, "marvel"},
	} {
		Bubble(t, c.new, func(t *testing.T) {
			st := NewObjectStore()
			db := Open(t, st)
			Put(t, db, "t", Rows{1: 1})
			collector := Open(t, st, Maintenance)
			Check(t, errors.Join(db.Flush(ctx), db.Close()))
			name := manifest.Main.Manifest(Must(MainChain(st).Head(ctx)).Version)
			const checkedFrom = len("freshet-manifest 12345678")
			checked := bytes.Replace(Must(st.Get(ctx, name))[checkedFrom:], []byte(c.old), []byte(c.new), 1)
			Check(t, st.Put(ctx, name, fmt.Appendf(nil, "freshet-manifest %08x%s", wire.Checksum(checked), checked)))
			objects, size := Usage(st, "")

			_, writeErr := TryOpen(t, st)
			_, readErr := TryOpen(t, st, ReadOnly)
			_, verifyErr := freshet.Verify(ctx, st)
			_, salvageErr := freshet.Salvage(ctx, st, NewObjectStore())
			for _, err := range []error{writeErr, readErr, verifyErr, salvageErr, collector.Refresh(ctx), collector.GC(ctx, freshet.Retain(0))} {
				if !errors.Is(err, freshet.ErrInvalid) || errors.Is(err, freshet.ErrCorrupt) || !strings.Contains(err.Error(), c.named) {
					t.Errorf("got the error %v", err)
				}
			}
			if n, bytes := Usage(st, ""); n != objects || bytes != size {
				t.Error("the store has changed")
			}
		})
	}
}

func TestCollectedNumberReused(t *testing.T) {
	t.Parallel()
	for name, mode := range Modes {
		t.Run(name, func(t *testing.T) {
			AtEachRequest(t, fault.Hold, func(t *testing.T, f fault.Fault) bool {
				shared := store.NewMemory()
				st := Process(shared)
				tagger := Open(t, st)
				Put(t, tagger, "t", Rows{0: 1})
				if mode != nil {
					tagger = Open(t, st, mode)
				}
				var db *freshet.DB
				struck, err := Stall(st, f, func() error { return tagger.CreateTag(ctx, "x") }, func() {
					db = Open(t, Process(shared), Takeover)
					for id := range int64(4) {
						Put(t, db, "t", Rows{id + 1: 1})
						Upkeep(t, db)
					}
				})
				if err != nil && mode == nil {
					WantError(t, err, freshet.ErrFenced)
					return struck
				}
				Check(t, err)
				Put(t, db, "t", Rows{5: 1})
				Upkeep(t, db)
				WantPrefix(t, Snapshot(t, Open(t, shared, ReadOnly), freshet.At("x")), 1)
				return struck
			})
		})
	}
}

func TestLongStallCostsNoLongPause(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		shared := store.NewMemory()
		db, st := Open(t, Process(shared)), Process(shared)
		tagger := Open(t, st, Maintenance)
		var resumed time.Time
		_, err := Stall(st, fault.Fault{Effect: fault.Hold, Ops: fault.Create}, func() error { return tagger.CreateTag(ctx, "slow") }, func() {
			Check(t, db.CreateTag(ctx, "quick"))
			time.Sleep(24 * time.Hour)
			resumed = time.Now()
		})
		if Check(t, err); time.Since(resumed) > time.Second {
			t.Errorf("it paused for %v", time.Since(resumed))
		}
	})
}
