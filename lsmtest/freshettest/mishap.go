package freshettest

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/store"
)

// A mishap is a context that spoils one read halfway. It ends at the n-th time that it is
// asked whether it has, or it fails the n-th request for an object. Since it goes with the
// read, it strikes no other work.
type mishap struct {
	context.Context
	cancel context.CancelFunc // nil if it fails a request
	left   atomic.Int32
}

type mishapKey struct{}

func (m *mishap) Err() error {
	if m.cancel != nil && m.left.Add(-1) == 0 {
		m.cancel()
	}
	return m.Context.Err()
}

func (m *mishap) Value(key any) any {
	if key == (mishapKey{}) {
		return m
	}
	return m.Context.Value(key)
}

// despiteMishap at times tries a read under a mishap first. The read may give that
// error, and is then made again. So an error that is swallowed shows as a wrong answer, and one that is
// remembered, or leaves work half done, shows in the second try.
func despiteMishap[T any](ctx context.Context, d dice, read func(context.Context) (T, error)) (T, error) {
	if !d.oneIn(6) {
		return read(ctx)
	}
	inner, cancel := context.WithCancel(retry.Hurry(ctx))
	defer cancel()
	m := &mishap{Context: inner}
	m.left.Store(1 + d.Int32N(4))
	if d.oneIn(2) {
		m.cancel = cancel
		m.left.Store(2 + d.Int32N(12))
	}
	result, err := read(m)
	if !errors.Is(err, errServer) && !errors.Is(err, context.Canceled) {
		return result, err
	}
	return read(ctx)
}

// A fickleStore fails the requests that a mishap chooses.
type fickleStore struct{ store.Store }

func requestFails(ctx context.Context) bool {
	m, ok := ctx.Value(mishapKey{}).(*mishap)
	return ok && m.cancel == nil && m.left.Add(-1) == 0
}

func (s fickleStore) Get(ctx context.Context, name string) ([]byte, error) {
	if requestFails(ctx) {
		return nil, errServer
	}
	return s.Store.Get(ctx, name)
}

func (s fickleStore) ReadAt(ctx context.Context, name string, p []byte, offset int64) error {
	if requestFails(ctx) {
		return errServer
	}
	return s.Store.ReadAt(ctx, name, p, offset)
}
