package engine

import (
	"context"
	"sync/atomic"
	"time"
	"weak"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/catalog/gc"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
)

const (
	// A handle that sees changes measures its store once in this time. One that sees none
	// measures idleFactor times less often, for what other branches and collectors do.
	diskMeasureInterval   = time.Second
	objectMeasureInterval = time.Minute
	idleFactor            = 30
	// However large the store, measuring takes one part in measureShare of the time.
	measureShare = 100
)

// A Reading is what the store held at one time.
type Reading struct {
	gc.Usage
	At time.Time

	superseded int64 // the gauge's count, just before
}

// The Gauge measures what the store holds, and keeps the last reading for those who cannot wait.
type Gauge struct {
	*handle
	meter gc.Meter
	lock  gate.Lock // so that no reading replaces a later one
	last  atomic.Pointer[Reading]

	superseded atomic.Int64 // bytes of the files that the writer's commits have dropped
	stale      atomic.Bool  // a collection has come since the last reading

	// Only the worker touches these, which are in real time.
	seen        weak.Pointer[snapshot.Progress] // which must not keep its memtables
	version     uint64
	ended, free time.Time // its last attempt, and the rest after that
}

// Last returns the latest reading, which is zero before the first.
func (g *Gauge) Last() Reading {
	if r := g.last.Load(); r != nil {
		return *r
	}
	return Reading{}
}

// Measure takes a reading.
func (g *Gauge) Measure(ctx context.Context) (r Reading, err error) {
	err = g.do(ctx, func(ctx context.Context) (err error) {
		r, err = g.measure(ctx)
		return g.unlessDeleted(ctx, err)
	})
	return r, err
}

func (g *Gauge) measure(ctx context.Context) (r Reading, err error) {
	if err := g.lock.Lock(ctx); err != nil {
		return r, err
	}
	defer g.lock.Unlock()
	g.stale.Store(false)
	r = Reading{At: g.Config.Now(), superseded: g.superseded.Load()}
	if r.Usage, err = g.meter.Measure(ctx, g.chain); err != nil {
		return Reading{}, err
	}
	g.last.Store(&r)
	return r, nil
}

func (g *Gauge) interval() time.Duration {
	if g.local {
		return diskMeasureInterval
	}
	return objectMeasureInterval
}

// measureDue is the gauge's work. A failure is not worth an alarm or a retry: no data depends
// on a reading, and its time shows that it is old.
func (g *Gauge) measureDue(ctx context.Context) error {
	seen, version, began := weak.Make(g.Peek().Progress), g.chain.Known().Version, time.Now()
	changed := seen != g.seen || version != g.version || g.stale.Load()
	if began.Before(g.free) || !changed && began.Sub(g.ended) < idleFactor*g.interval() {
		return nil
	}
	if _, err := g.measure(ctx); err != nil && ctx.Err() == nil {
		g.Config.Logger.Debug("freshet: could not measure the store", "error", err)
	}
	g.seen, g.version, g.ended = seen, version, time.Now()
	g.free = began.Add(measureShare * g.ended.Sub(began))
	if g.mayExceedCap() {
		g.wake(collecting)
	}
	return nil
}

// supersede counts the files that a commit drops, at a cost that follows what it changes.
func (g *Gauge) supersede(before, after *manifest.Content) {
	counted := map[string]bool{}
	for f := range after.Without(before).Files() {
		counted[f.Name] = true
	}
	for f := range before.Without(after).Files() {
		if !counted[f.Name] {
			counted[f.Name] = true
			g.superseded.Add(f.Size)
		}
	}
}

// mayExceedCap reports, with no I/O, whether retention may hold more than its cap. It can have
// gained only what snapshots held at the last reading, and what commits have dropped since. The
// next reading finds the rest, such as manifests and the files of a deleted tag.
func (g *Gauge) mayExceedCap() bool {
	limit, r := g.Peek().Manifest.RetentionCap, g.last.Load()
	return limit > 0 && (r == nil || r.Usage[gc.Retained]+r.Usage[gc.Snapshots]+g.superseded.Load()-r.superseded > limit)
}
