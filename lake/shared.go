package lake

import (
	"sync"
	"sync/atomic"
)

// shared counts the users of something mapped, which the last of them frees.
// Its maker is the first.
type shared struct {
	others atomic.Int64
	free   func() error
}

func (s *shared) retain() { s.others.Add(1) }

// release drops a use. A failure to unmap is no concern of a reader that is done.
func (s *shared) release() { _ = s.drop() }

func (s *shared) drop() error {
	if s.others.Add(-1) < 0 {
		return s.free()
	}
	return nil
}

// A holder is the user of a shared value that a handle stands for. It takes over the
// use of the value's maker.
type holder[T interface {
	retain()
	drop() error
}] struct {
	mu    sync.Mutex
	value T
	open  bool
}

// get retains the value for the caller, unless the holder is closed.
func (h *holder[T]) get() (value T, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open {
		h.value.retain()
	}
	return h.value, h.open
}

// replace retains another value and releases the old one, unless the holder is closed.
func (h *holder[T]) replace(value T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open {
		value.retain()
		_ = h.value.drop() // as in release
		h.value = value
	}
}

func (h *holder[T]) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.open {
		return nil
	}
	h.open = false
	return h.value.drop()
}
