//go:build unix

package freshet_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

func TestTruncationFailsAMerge(t *testing.T) {
	r, ctx := newMappedRig(t, 1000, false), t.Context()
	check(t, r.db.CreateBranch(ctx, "b"))
	db, err := freshet.OpenStore(ctx, r.store, freshet.WithBranch("b"))
	check(t, err)
	fork := &rig{T: t, db: db}
	fork.Table, err = db.Table("t")
	check(t, err)
	fork.put("id n text v", 7, 1, "", randomVectors(1)[0])
	check(t, db.Close())

	check(t, readToEnd(r.Scan(ctx, freshet.Query{})))
	check(t, errorOf(r.GetMany(ctx, 7, 8)))
	r.cut(manifest.ExtGeneration, nothing)
	refused(t, errorOf(r.db.MergeBranch(ctx, "b")), freshet.ErrCorrupt)
	r.put("id n text v", 5000, 1, "", randomVectors(1)[0]) // the sequencer is free
}

// An alarm is a log handler that tells of the first record.
type alarm struct {
	slog.Handler
	ring context.CancelFunc
}

func (alarm) Enabled(context.Context, slog.Level) bool { return true }

func (a alarm) Handle(context.Context, slog.Record) error {
	a.ring()
	return nil
}

func TestTruncationFailsBackgroundWork(t *testing.T) {
	r := newMappedRig(t, 1000, false)
	check(t, r.db.Close())
	rung, ring := context.WithCancel(t.Context())
	defer ring()
	var e *engine.Engine
	db, err := freshet.OpenStore(t.Context(), r.store, freshet.WithLogger(slog.New(alarm{slog.DiscardHandler, ring})),
		func(c *engine.Config) { c.Opened = func(opened *engine.Engine) { e = opened } })
	check(t, err)
	defer db.Close()
	r.Table, err = db.Table("t")
	check(t, err)
	check(t, errorOf(r.GetMany(t.Context(), 7, 8)))
	r.cut(manifest.ExtGeneration, nothing)
	r.put("id n text v", 7, 1, "", randomVectors(1)[0])
	w, err := e.Writer()
	check(t, err)
	check(t, w.Sequencer.Freeze(t.Context()))
	<-rung.Done()
	refused(t, db.Stats().BackgroundError, freshet.ErrCorrupt)
}
