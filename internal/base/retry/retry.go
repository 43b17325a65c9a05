// Package retry spaces out attempts.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

type hurried struct{}

// Hurry returns a context under which Wait does not sleep. It is for tests of outages.
func Hurry(ctx context.Context) context.Context { return context.WithValue(ctx, hurried{}, true) }

// Wait sleeps after the given failed attempt, counted from zero: a random time
// up to base, doubled for each attempt and capped at limit. It returns the
// context's error if that ends first.
func Wait(ctx context.Context, attempt int, base, limit time.Duration) error {
	if ctx.Value(hurried{}) != nil {
		return ctx.Err()
	}
	select {
	case <-time.After(rand.N(min(base<<min(attempt, 20), limit) + 1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
