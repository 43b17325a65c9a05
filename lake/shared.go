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

// A holder is the user of a shared value that a handle stands for.
type holder[T interface {
	retain()
	release()
	drop() error
}] struct {
	mu           sync.Mutex
	value        T
	held, closed bool
}

// get retains the value for the caller, unless the holder is closed.
func (h *holder[T]) get() (value T, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held {
		h.value.retain()
	}
	return h.value, h.held
}

func (h *holder[T]) set(value T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	if h.held {
		h.value.release()
	}
	value.retain()
	h.value, h.held = value, true
}

func (h *holder[T]) close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	held := h.held
	h.held, h.closed = false, true
	if held {
		return h.value.drop()
	}
	return nil
}

// lazy is a value made on first use. A failure is not kept, since it may be
// that of one caller's context.
type lazy[T any] struct {
	mu    sync.Mutex
	value *T
}

func (l *lazy[T]) get(build func() (*T, error)) (_ *T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.value == nil {
		l.value, err = build()
	}
	return l.value, err
}
