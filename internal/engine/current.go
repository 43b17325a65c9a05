package engine

import (
	"sync"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
)

// closed is the state of an engine after Close. It has no tables, so whoever only looks at
// them needs no other case.
var closed = &snapshot.State{Layout: &snapshot.Layout{Manifest: new(manifest.Manifest)}, Progress: new(snapshot.Progress)}

// current holds what readers see. They never wait for it: a change is one pointer swap.
type current struct {
	state     atomic.Pointer[snapshot.State] // with a reference to its layout
	replacing sync.Mutex                     // so that each change starts from the one before
	published gate.Event
}

// Acquire returns the current state. The caller releases its layout.
func (c *current) Acquire() (*snapshot.State, error) {
	for {
		s := c.state.Load()
		if s == closed {
			return nil, errClosed
		}
		if s.Acquire() {
			return s, nil
		}
	}
}

// Peek returns the current state, which is empty after Close. It takes no reference, so the
// caller must not read the state's files.
func (c *current) Peek() *snapshot.State { return c.state.Load() }

// update replaces the state, unless the engine is closed. If next returns another layout,
// update takes over a reference to that, and releases the old one.
func (c *current) update(next func(*snapshot.State) *snapshot.State) {
	c.replacing.Lock()
	old := c.state.Load()
	if old == closed {
		c.replacing.Unlock()
		return
	}
	s := next(old)
	c.state.Store(s)
	c.replacing.Unlock()
	if s.Layout != old.Layout {
		old.Release()
	}
	c.published.Fire()
}
