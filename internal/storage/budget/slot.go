package budget

import (
	"context"
	"sync/atomic"
)

// A Slot holds one value that is loaded on first use and may be evicted. A hit
// takes no lock. An evicted value stays valid for those who have it.
type Slot[T any] struct {
	value atomic.Pointer[T]
	used  atomic.Bool
	// loading is set only during a load, whose end closes it. So an empty slot holds no
	// memory but its own three words, and there can be one for each column of each block.
	loading atomic.Pointer[chan struct{}]
}

// Peek returns the value, or nil if it is not loaded.
func (s *Slot[T]) Peek() *T {
	v := s.value.Load()
	if v != nil && !s.used.Load() {
		s.used.Store(true)
	}
	return v
}

// Set fills the slot with a value that is never evicted.
func (s *Slot[T]) Set(v T) { s.value.Store(&v) }

// Offer fills the slot if it is empty, and charges size bytes of heap to a shelf. A value
// of none is never evicted, and the shelf may then be nil.
func (s *Slot[T]) Offer(shelf *Shelf, v T, size int) {
	if s.value.CompareAndSwap(nil, &v) && size > 0 {
		shelf.budget.admit(entry{int64(size), shelf, &s.used, func() { s.value.Store(nil) }})
	}
}

// Load returns the value. If that is absent, one caller at a time calls load, and offers
// the value and the size that it returns. An error is not remembered.
func (s *Slot[T]) Load(ctx context.Context, shelf *Shelf, load func() (T, int, error)) (none T, _ error) {
	if v := s.Peek(); v != nil {
		return *v, nil
	}
	done := make(chan struct{})
	for !s.loading.CompareAndSwap(nil, &done) {
		if other := s.loading.Load(); other != nil {
			select {
			case <-*other:
			case <-ctx.Done():
				return none, ctx.Err()
			}
		}
	}
	defer close(done)
	defer s.loading.Store(nil)
	if v := s.Peek(); v != nil {
		return *v, nil
	}
	v, size, err := load()
	if err != nil {
		return none, err
	}
	s.Offer(shelf, v, size)
	return v, nil
}
