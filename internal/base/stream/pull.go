package stream

import "github.com/freshet-db/freshet/internal/base/parallel"

// A Loop is a function that pushes values, run as they are asked for. It is for any goroutine, one at a time.
type Loop[T any] struct {
	wanted chan bool
	values chan T
	ended  bool
	// These are set before values is closed.
	err      error
	panicked any
}

// Pull starts a Loop, which must be asked until it ends. Done is called then, even if produce never was.
func Pull[T any](done func(), produce func(yield func(T) bool) error) *Loop[T] {
	l := &Loop[T]{wanted: make(chan bool), values: make(chan T), err: ErrEnough}
	go func() {
		defer close(l.values)
		defer func() { l.panicked = recover() }()
		defer done()
		defer parallel.Guard().End(&l.err)
		if <-l.wanted {
			l.err = produce(func(value T) bool {
				l.values <- value
				return <-l.wanted
			})
		}
	}()
	return l
}

// Ask returns the next value, or false once the function has ended. Without more, it must end.
// A panic of the function goes to the caller.
func (l *Loop[T]) Ask(more bool) (value T, ok bool) {
	if l.ended {
		return value, false
	}
	l.wanted <- more
	value, ok = <-l.values
	if l.ended = !ok; l.ended && l.panicked != nil {
		panic(l.panicked)
	}
	return value, ok
}

// Err returns what the function did, once it has ended, or ErrEnough if it never began.
func (l *Loop[T]) Err() error { return l.err }
