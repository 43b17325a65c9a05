package wal

import (
	"context"
	"errors"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/retry"
)

// errSetback marks a commit that ran out of file descriptors before it wrote any of its group.
// Unlike any other failure it does not end the log.
var errSetback = errors.New("setback")

// A Sync tries this often before it reports a setback: for a quarter of a second, on average.
const setbackAttempts = 9

// postpone keeps the queue, and sends all who wait for it back to Sync, where they
// ask again. The caller holds l.mu.
func (l *Log) postpone(err error) {
	l.setback.Store(&err)
	l.wanted = l.Durable()
	for _, g := range l.queue {
		g.wake()
		g.done = nil
	}
}

// bearSetback pauses before a further attempt of Sync if the last met a setback, and
// returns an error once there have been enough.
func (l *Log) bearSetback(ctx context.Context, attempt int) error {
	cause := l.setback.Load()
	if cause == nil || attempt == 0 {
		return nil
	}
	err := *cause
	if attempt < setbackAttempts {
		if err = retry.Wait(ctx, attempt, time.Millisecond, time.Second); err == nil {
			return nil
		}
	}
	return errs.New(errs.ErrUnknownOutcome, "the write is queued, and may yet become durable: %w", err)
}
