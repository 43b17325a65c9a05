package lsmtest

import (
	"cmp"
	"errors"
	"time"
)

// A storedVersion is one that a [Historian] has named.
type storedVersion struct {
	name   string
	latest time.Duration // when it was
	states []*Model      // that it may be, by what has been read of it
}

// checkStored reads the version that the branch had at its last such step, and then
// the latest.
func (r *runner) checkStored() *Failure {
	if earlier := r.versions[r.world.name]; earlier != nil {
		if f := r.readVersion(earlier); f != nil {
			return f
		}
	}
	name, err := r.engine.(Historian).LatestVersion(r.ctx)
	if err != nil {
		return failed(err)
	}
	r.versions[r.world.name] = &storedVersion{name, r.world.model.now, r.world.past}
	return r.readVersion(r.versions[r.world.name])
}

func (r *runner) readVersion(version *storedVersion) *Failure {
	v, err := r.engine.(Historian).AtVersion(r.ctx, version.name)
	f := failed(err)
	if f == nil {
		var shown []*Model
		if shown, f = r.findStates(v, version.states); f == nil {
			version.states = shown
		}
		f = cmp.Or(f.under(ruleVersions), failed(v.Close()))
	}
	if f != nil && errors.Is(f, ErrExpired) {
		r.weakened["a stored version had expired, so it was not read"]++
		return r.checkExpiry(f.cause, version.latest, 0)
	}
	return f
}
