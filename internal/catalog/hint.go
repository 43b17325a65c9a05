package catalog

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/freshet-db/freshet/internal/format/manifest"
)

const (
	hintFormat = 1
	// hintGrace is how long a handle that closes waits for its last hints: enough
	// for a request or two, and not for a store that is holding them back.
	hintGrace = 250 * time.Millisecond
)

// A hint points at a recent version. It is best effort: a stale one costs a longer
// probe, and a wrong one a listing.
type hint struct {
	Format  int    `json:"format"`
	Version uint64 `json:"version"`
}

// readHint returns the hinted version, or zero.
func (c *Chain) readHint(ctx context.Context) uint64 {
	if c.NoHint {
		return 0
	}
	var h hint
	data, err := c.Store.Get(ctx, c.Dir.Hint())
	if err != nil || json.Unmarshal(data, &h) != nil || h.Format != hintFormat || h.Version > 1<<62 {
		return 0
	}
	return h.Version
}

// announce sees to the hint of a version that has been created.
func (c *Chain) announce(ctx context.Context, version uint64) {
	switch {
	case c.NoHint:
	case c.Hints != nil:
		c.Hints.post(c, version)
	default:
		c.writeHint(ctx, version)
	}
}

func (c *Chain) writeHint(ctx context.Context, version uint64) {
	if data, err := json.Marshal(hint{hintFormat, version}); err == nil {
		_ = c.Store.Put(ctx, c.Dir.Hint(), data)
	}
}

// A Hinter writes the hints of a database's branches in the background, since some
// stores allow a name only one write a second. Each branch has one write under way
// at most, and of the versions that come meanwhile only the last is written.
type Hinter struct {
	life    context.Context
	end     context.CancelFunc
	writers sync.WaitGroup

	mu     sync.Mutex
	latest map[manifest.Dir]uint64 // of the branches that have a write under way
}

// NewHinter returns a Hinter, which must be closed. Its requests carry the values
// of ctx.
func NewHinter(ctx context.Context) *Hinter {
	h := &Hinter{latest: map[manifest.Dir]uint64{}}
	h.life, h.end = context.WithCancel(context.WithoutCancel(ctx))
	return h
}

func (h *Hinter) post(c *Chain, version uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	latest, busy := h.latest[c.Dir]
	h.latest[c.Dir] = max(latest, version)
	if busy {
		return
	}
	h.writers.Go(func() {
		for more := true; more; version, more = h.after(c.Dir, version) {
			c.writeHint(h.life, version)
		}
	})
}

// after returns the version to hint once another is written, if there is one.
func (h *Hinter) after(dir manifest.Dir, written uint64) (version uint64, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest[dir] > written {
		return h.latest[dir], true
	}
	delete(h.latest, dir)
	return 0, false
}

// Close gives the hints under way a moment, and then gives them up. No commit may
// follow it.
func (h *Hinter) Close() {
	defer h.end()
	defer time.AfterFunc(hintGrace, h.end).Stop()
	h.writers.Wait()
}
