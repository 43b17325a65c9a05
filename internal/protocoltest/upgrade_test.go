package protocoltest

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// inFormat1 makes a new database as the first release did.
var inFormat1 = freshet.Option(func(c *engine.Config) { c.Format = manifest.Format1 })

// wantFormat checks the header of every manifest and pin in a store.
func wantFormat(t *testing.T, st store.Store, format int) {
	t.Helper()
	found := 0
	for _, o := range must(st.List(ctx, "")) {
		if ext := path.Ext(o.Name); ext == ".manifest" || ext == manifest.ExtPin {
			found++
			if got := strings.Fields(string(must(st.Get(ctx, o.Name))))[2]; got != fmt.Sprintf("%04d", format) {
				t.Errorf("%s has format %s, want %d", o.Name, got, format)
			}
		}
	}
	if found == 0 {
		t.Error("there is no manifest")
	}
}

// headFormats returns the format of main's head, and then of each other branch's.
func headFormats(st store.Store) string {
	main := must(mainChain(st).Head(ctx))
	formats := []int{main.Format}
	for _, b := range main.Branches {
		formats = append(formats, must(mainChain(st).Of(b.Dir).Head(ctx)).Format)
	}
	return fmt.Sprint(formats)
}

func TestDatabaseKeepsItsFormat(t *testing.T) {
	t.Parallel()
	for format, option := range map[int]freshet.Option{1: inFormat1, 2: nil} {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			onEachStore(t, func(t *testing.T, st store.Store) {
				check(t, open(t, st, option).Close())
				db := open(t, st)
				put(t, db, "t", rows{1: 1})
				check(t, open(t, st, maintenance).CreateTag(ctx, "beside"))
				put(t, fork(t, st, db, "b"), "new", rows{2: 2})
				must(db.MergeBranch(ctx, "b"))
				upkeep(t, db)
				copied, tagged, salvaged := newObjectStore(), newObjectStore(), newObjectStore()
				check(t, errors.Join(db.CopyTo(ctx, copied), db.CopyTo(ctx, tagged, freshet.At("beside")), db.Close()))
				must(freshet.Salvage(ctx, st, salvaged))
				for _, st := range []store.Store{st, copied, tagged, salvaged} {
					wantFormat(t, st, format)
				}
			})
		})
	}
}

func TestUpgrade(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, st store.Store) {
		db := open(t, st, inFormat1)
		put(t, db, "t", rows{1: 1})
		check(t, db.CreateTag(ctx, "old"))
		child := fork(t, st, db, "child")
		check(t, child.CreateBranch(ctx, "grandchild"))
		put(t, child, "t", rows{2: 2})
		follower := open(t, st, readOnly)
		wantError(t, follower.Upgrade(ctx), freshet.ErrReadOnly)
		wantError(t, open(t, st, maintenance).Upgrade(ctx), freshet.ErrReadOnly)
		err := must(mainChain(st).Head(ctx)).Require(manifest.Format2, "a marvel")
		if wantError(t, err, freshet.ErrInvalid); !strings.Contains(err.Error(), "a marvel needs format 2") || !strings.Contains(err.Error(), "freshet upgrade") {
			t.Errorf("the error is %q", err)
		}

		check(t, db.Upgrade(ctx))
		head := must(mainChain(st).Head(ctx))
		check(t, errors.Join(head.Require(manifest.Format2, "a marvel"), db.Upgrade(ctx)))
		if again := must(mainChain(st).Head(ctx)); again.Version != head.Version {
			t.Error("a second upgrade committed a version")
		}
		// The child's writer still has its old state, and must not bring that back.
		put(t, db, "t", rows{3: 3})
		upkeep(t, child)
		upkeep(t, db)
		if got := headFormats(st); got != "[2 2 2]" {
			t.Errorf("the branches have the formats %s", got)
		}
		check(t, follower.Refresh(ctx))
		wantRows(t, follower, "t", rows{1: 1, 3: 3})
		wantRows(t, child, "t", rows{1: 1, 2: 2})
		wantRows(t, snapshot(t, db, freshet.At("old")), "t", rows{1: 1})

		back := newObjectStore()
		check(t, db.CopyTo(ctx, back, freshet.At("old")))
		wantFormat(t, back, 1)
	})
}

func TestUpgradeCutShort(t *testing.T) {
	t.Parallel()
	atEachRequest(t, fault.Crash, func(t *testing.T, f fault.Fault) bool {
		shared := store.NewMemory()
		st := process(shared)
		db := open(t, st, inFormat1)
		put(t, db, "t", rows{1: 1})
		check(t, errors.Join(db.CreateBranch(ctx, "a"), db.CreateBranch(ctx, "b")))
		crash := st.Inject(f)
		err := db.Upgrade(ctx)
		before := headFormats(shared)
		if err == nil && before != "[2 2 2]" || before[1] == '1' && before != "[1 1 1]" {
			t.Fatalf("the branches have the formats %s after %v", before, err)
		}
		b := open(t, process(shared), freshet.WithBranch("b"))
		if got := headFormats(shared); got[5] != got[1] {
			t.Errorf("the branches have the formats %s once the last has a writer", got)
		}
		check(t, b.Upgrade(ctx))
		if got := headFormats(shared); got != "[2 2 2]" {
			t.Errorf("the branches have the formats %s", got)
		}
		wantRows(t, b, "t", rows{1: 1})
		return crash.Fired()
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
		bubble(t, c.new, func(t *testing.T) {
			st := newObjectStore()
			db := open(t, st)
			put(t, db, "t", rows{1: 1})
			collector := open(t, st, maintenance)
			check(t, errors.Join(db.Flush(ctx), db.Close()))
			name := manifest.Main.Manifest(must(mainChain(st).Head(ctx)).Version)
			const checkedFrom = len("freshet-manifest 12345678")
			checked := bytes.Replace(must(st.Get(ctx, name))[checkedFrom:], []byte(c.old), []byte(c.new), 1)
			check(t, st.Put(ctx, name, fmt.Appendf(nil, "freshet-manifest %08x%s", wire.Checksum(checked), checked)))
			objects, size := usage(st, "")

			_, writeErr := tryOpen(t, st)
			_, readErr := tryOpen(t, st, readOnly)
			_, verifyErr := freshet.Verify(ctx, st)
			_, salvageErr := freshet.Salvage(ctx, st, newObjectStore())
			for _, err := range []error{writeErr, readErr, verifyErr, salvageErr, collector.Refresh(ctx), collector.GC(ctx, freshet.Retain(0))} {
				if !errors.Is(err, freshet.ErrInvalid) || errors.Is(err, freshet.ErrCorrupt) || !strings.Contains(err.Error(), c.named) {
					t.Errorf("got the error %v", err)
				}
			}
			if n, bytes := usage(st, ""); n != objects || bytes != size {
				t.Error("the store has changed")
			}
		})
	}
}
