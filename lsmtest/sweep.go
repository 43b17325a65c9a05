package lsmtest

import (
	"context"
	"fmt"
	"slices"
)

// sweepSteps is the length of the longest history that Check sweeps.
const sweepSteps = 16

// Sweep plays s once for each storage operation of each of its steps, crashing
// there, and once more failing that operation alone. Each time the engine must
// come back with all that it acknowledged, finish the script, and survive one
// more crash. It returns the number of crash points. The engine must be an
// [Injector].
func Sweep(ctx context.Context, factory Factory, s Script) (crashPoints int, err error) {
	needs := s.needs()
	needs[Faults] = true
	ss, err := sessionFor(ctx, factory, s, needs)
	if err == nil {
		_, err = ss.play(ctx, s, false)
	}
	if err != nil {
		return 0, err
	}
	var r Report
	err = ss.sweep(ctx, s, &r)
	return r.CrashPoints, err
}

func (c *checker) sweeps(ctx context.Context) error {
	for n := range c.cfg.Sweeps {
		g := c.generator(1, n)
		g.sweeping = true
		before := c.report.CrashPoints
		if err := c.sweep(ctx, g.history(sweepSteps), &c.report); err != nil {
			return fmt.Errorf("seed %d, sweep %d: %w", c.cfg.Seed, n, err)
		}
		if c.report.CrashPoints == before {
			c.report.Weakened["a sweep met no storage operation"]++
		}
		c.used[Faults] = c.used[Faults] || c.report.CrashPoints > 0
		c.progress()
	}
	return nil
}

func (ss session) sweep(ctx context.Context, s Script, r *Report) error {
	s.steps = append(slices.Clone(s.steps), step{verb: doCrash})
	for i := range s.steps {
		s.steps[i].forgetAnswer()
		s.steps[i].fault = Fault{}
	}
	for i, target := range s.steps {
		if !target.verb.has(faultable) || target.held {
			continue
		}
		for _, crash := range []bool{true, false} {
			for at := 1; ; at++ {
				s.steps[i].fault = Fault{At: at, Crash: crash}
				s.seed++
				out, err := ss.play(ctx, s, true)
				if err != nil {
					return ss.shrink(ctx, err)
				}
				if out.struck == 0 {
					break
				}
				if crash {
					r.CrashPoints++
				} else {
					r.FailPoints++
				}
			}
		}
		s.steps[i].fault = Fault{}
	}
	return nil
}

// forgetAnswer is for a step whose script has changed around it.
func (s *step) forgetAnswer() { s.want, s.graph, s.finds, s.source = nil, false, 0, "" }
