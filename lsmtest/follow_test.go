package lsmtest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

// restless retains nothing, and its follower is overtaken some times in a row.
type restless struct {
	*reference
	times, files int // the errors name the files in turn
}

func (restless) Retention() time.Duration { return 0 }

func (e restless) Follow(ctx context.Context) (lsmtest.Follower, error) {
	f, err := e.reference.Follow(ctx)
	return &overtaken{f, e.times, e.files}, err
}

type overtaken struct {
	lsmtest.Follower
	left, files int
}

func (f *overtaken) Snapshot(ctx context.Context) (lsmtest.View, error) {
	if f.left == 0 {
		return f.Follower.Snapshot(ctx)
	}
	f.left--
	return nil, fmt.Errorf("%w: file %d is gone", lsmtest.ErrExpired, f.left%f.files)
}

func TestFollowerMayExpireWhileTheEngineMovesOn(t *testing.T) {
	s := parse(t, "lsmtest 1\ntable t (id int64) key (id)\nput t {id=1}\ncatchup")
	for name, c := range map[string]struct {
		times, files int
		want         error
	}{
		"many compactions": {50, 50, nil},
		"stuck":            {50, 1, lsmtest.ErrExpired},
		"never done":       {math.MaxInt, math.MaxInt, lsmtest.ErrExpired},
	} {
		factory := wrapped("", func(e *reference) restless { return restless{e, c.times, c.files} })
		if err := lsmtest.Play(t.Context(), factory, s); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
