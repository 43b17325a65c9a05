package lsmtest

import (
	"cmp"
	"errors"
	"slices"
)

// Work in the background can collect the state that a follower has just reached, once for each
// compaction that is due. Without writes that work ends, so the follower may start again for
// as long as its errors show that the engine moves on.
const (
	maxRepeats   = 8    // of one error
	maxDifferent = 1000 // errors, since one that holds the time never repeats
)

// checkFollower requires that the follower shows one of the states since it was
// last looked at.
func (r *runner) checkFollower(catchUp bool) *Failure {
	return r.viewFollower(catchUp, func(v View) *Failure {
		shown, f := r.findStates(v, r.trail)
		if f == nil {
			r.trail = r.trail[slices.Index(r.trail, shown[0]):]
		}
		return f.under(rulePrefix)
	})
}

// readFollower takes a read on a follower that has caught up, and so must know the
// present columns and indexes.
func (r *runner) readFollower(s *step) *Failure {
	return r.viewFollower(true, func(v View) *Failure { return r.readFrom(v, s, r.world.model).under(rulePrefix) })
}

// viewFollower checks a snapshot of the follower, which it opens if need be. One
// that has rightly expired catches up and is checked again.
func (r *runner) viewFollower(catchUp bool, check func(View) *Failure) *Failure {
	expiries := map[string]int{}
	for {
		f := r.advanceFollower(catchUp || len(expiries) > 0)
		if f == nil {
			v, err := r.follower.Snapshot(r.ctx)
			if f = failed(err); f == nil {
				f = cmp.Or(check(v), failed(v.Close()))
			}
		}
		if f == nil || !errors.Is(f, ErrExpired) || r.follower == nil {
			return f
		}
		if expiries[f.Detail]++; expiries[f.Detail] > maxRepeats || len(expiries) > maxDifferent {
			return f
		}
		if f = r.checkExpiry(f.cause, r.caughtUp, 0); f != nil {
			return f
		}
		r.weakened["a follower had expired, so it was read only after catching up"]++
	}
}

func (r *runner) advanceFollower(catchUp bool) *Failure {
	if r.follower != nil && !catchUp {
		return nil
	}
	if r.world.buffered {
		if err := r.engine.(Bufferer).SyncWrites(r.ctx); err != nil {
			return failed(err)
		}
		r.unsynced = nil
	}
	if r.follower == nil {
		follower, err := r.engine.(Leader).Follow(r.ctx)
		if err != nil {
			return failed(err)
		}
		r.follower, r.caughtUp = follower, r.world.model.now
	}
	if catchUp {
		if err := r.follower.CatchUp(r.ctx); err != nil {
			return failed(err)
		}
	}
	r.trail, r.caughtUp = []*Model{r.world.model}, r.world.model.now
	return nil
}

func (r *runner) closeFollower() error {
	follower := r.follower
	if r.follower, r.trail = nil, nil; follower == nil {
		return nil
	}
	return follower.Close()
}
