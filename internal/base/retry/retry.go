// Package retry spaces out attempts.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Wait sleeps after the given failed attempt, counted from zero: a random time
// up to base, doubled for each attempt and capped at limit. It returns the
// context's error if that ends first.
func Wait(ctx context.Context, attempt int, base, limit time.Duration) error {
	timer := time.NewTimer(rand.N(min(base<<min(attempt, 20), limit) + 1))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
