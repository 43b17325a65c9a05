package main

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/freshet-db/freshet/store"
)

// heartbeatName is an object beside a shard's database, which ignores it.
const heartbeatName = "load.heartbeat"

// beatsMissed is how many beats fit in the silence that counts as death.
const beatsMissed = 6

// A heartbeat tells a load that is at work from one that was killed, which an object store cannot.
// The first keeps changing an object. Others watch that by their own clock, so clocks need not agree.
// It only decides when to take over: what keeps the data right is the fencing of the database.
type heartbeat struct {
	store   store.Store
	silence time.Duration

	seen  string
	since time.Time // when seen was first read
}

// start beats until stop is called.
func (h *heartbeat) start(ctx context.Context) (stop func()) {
	beating, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for beating.Err() == nil {
			// A beat that fails or hangs must not hold up the next.
			beat, end := context.WithTimeout(beating, h.silence/beatsMissed)
			_ = h.store.Put(beat, heartbeatName, []byte(rand.Text()))
			<-beat.Done()
			end()
		}
	})
	return func() {
		cancel()
		done.Wait()
		_ = h.store.Delete(ctx, heartbeatName) // one that stays is silent
	}
}

// listen reports whether there was a beat since its last call, or else none for the whole silence.
func (h *heartbeat) listen(ctx context.Context) (alive, dead bool, err error) {
	data, err := h.store.Get(ctx, heartbeatName)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return false, false, err
	}
	first := h.since.IsZero()
	if first || string(data) != h.seen {
		h.seen, h.since = string(data), time.Now()
		return !first && len(data) > 0, false, nil
	}
	if dead = time.Since(h.since) >= h.silence; dead {
		h.since = time.Time{} // whoever has the shard next gets a whole silence too
	}
	return false, dead, nil
}
