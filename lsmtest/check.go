package lsmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
)

// Config sets the size of a check. The zero value is the default budget.
type Config struct {
	// Seed picks the histories: the same seed, capabilities and release give
	// the same ones.
	Seed uint64
	// Histories is the number of random histories: 300 if zero, none if negative.
	Histories int
	// Steps is the length of the longest history: 50 if zero.
	Steps int
	// Sweeps is the number of further, short histories that are played with a
	// fault at every storage operation, as by [Sweep]: 3 if zero, none if negative.
	Sweeps int
	// SkipScenarios leaves out the named scenarios, which no seed changes.
	SkipScenarios bool
	// Require makes it an error if any of these capabilities is not put to use.
	Require []Capability
	// Skip treats these capabilities as absent.
	Skip []Capability
	// Progress, if set, is called after each history and sweep. It must not keep
	// the report.
	Progress func(*Report)
}

// A checker is one run of Check or Run.
type checker struct {
	session
	cfg    Config
	report Report
	used   capSet
}

func newSession(ctx context.Context, factory Factory, skip []Capability) (session, error) {
	if factory == nil {
		return session{}, errors.New("the factory is nil")
	}
	probe := Table{Name: "t", Columns: []Column{{Name: "id", Type: Int64}, {Name: "v", Type: Int64}}, Key: []string{"id"}}
	e, err := factory(ctx, Setup{Tables: []Table{probe}})
	if err != nil {
		return session{}, fmt.Errorf("opening an engine: %w", err)
	}
	return session{factory, capabilitiesOf(e, skip)}, e.Close()
}

func newChecker(ctx context.Context, factory Factory, cfg Config) (*checker, error) {
	if unknown := setOf(slices.Concat(cfg.Require, cfg.Skip)).without(setOf(AllCapabilities())); unknown != nil {
		return nil, fmt.Errorf("unknown capabilities %v", unknown)
	}
	if cfg.Steps < 0 {
		return nil, fmt.Errorf("a history cannot have %d steps", cfg.Steps)
	}
	ss, err := newSession(ctx, factory, cfg.Skip)
	if err != nil {
		return nil, err
	}
	if absent := setOf(cfg.Require).without(ss.caps); absent != nil {
		return nil, fmt.Errorf("the engine lacks the required capabilities %v", absent)
	}
	cfg.Histories = cmp.Or(cfg.Histories, 300)
	cfg.Steps = cmp.Or(cfg.Steps, defaultSteps)
	cfg.Sweeps = cmp.Or(cfg.Sweeps, 3)
	return &checker{ss, cfg, Report{Lengths: map[int]int{}, Layouts: map[string]int{}}, capSet{}}, nil
}

// A part is a piece of a check that can be a subtest.
type part struct {
	name   string
	absent []Capability
	run    func(context.Context) error
}

// parts puts the histories first, since their failures shrink.
func (c *checker) parts() []part {
	parts := []part{{"histories", nil, c.histories}}
	for name, s := range Scenarios() {
		absent := s.needs().without(c.caps)
		if absent != nil || c.cfg.SkipScenarios {
			c.report.SkippedScenarios = append(c.report.SkippedScenarios, name)
		}
		if !c.cfg.SkipScenarios {
			parts = append(parts, part{"scenarios/" + name, absent, func(ctx context.Context) error { return c.scenario(ctx, s) }})
		}
	}
	return append(parts,
		part{"sweeps", capSet{Faults: true}.without(c.caps), c.sweeps},
		part{"concurrent", capSet{Concurrent: true}.without(c.caps), c.concurrent},
	)
}

// Check runs random histories, the named scenarios, fault sweeps and concurrent
// calls, as far as the engine's capabilities allow. It stops at the first error,
// which wraps a [*Failure] if the engine broke a rule.
func Check(ctx context.Context, factory Factory, cfg Config) (Report, error) {
	c, err := newChecker(ctx, factory, cfg)
	if err != nil {
		return Report{}, fmt.Errorf("lsmtest: %w", err)
	}
	for _, p := range c.parts() {
		if p.absent != nil {
			continue
		}
		if err := p.run(ctx); err != nil {
			return c.summary(), fmt.Errorf("lsmtest: %s: %w", p.name, err)
		}
	}
	return c.summary(), c.checkRequired()
}

// Run is [Check] as subtests of t. It goes on after a failure, and logs the report.
func Run(t *testing.T, factory Factory, cfg Config) {
	t.Helper()
	c, err := newChecker(t.Context(), factory, cfg)
	if err != nil {
		t.Fatal(err)
	}
	parts, started := c.parts(), 0
	for _, p := range parts {
		t.Run(p.name, func(t *testing.T) {
			if started++; p.absent != nil {
				t.Skipf("needs %v", p.absent)
			}
			if err := p.run(t.Context()); err != nil {
				t.Fatal(err)
			}
		})
	}
	t.Log(c.summary())
	// With -run, the parts that would use a capability may have been left out.
	if err := c.checkRequired(); err != nil && started == len(parts) && !t.Failed() {
		t.Error(err)
	}
}

// Replay plays each file named *.lsm under scripts as a subtest. A script that
// the engine lacks a capability for fails, and so does finding no script.
func Replay(t *testing.T, factory Factory, scripts fs.FS) {
	t.Helper()
	found := false
	err := fs.WalkDir(scripts, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || path.Ext(name) != scriptExt {
			return err
		}
		found = true
		t.Run(name, func(t *testing.T) {
			s, err := readScript(scripts, name)
			if err == nil {
				err = Play(t.Context(), factory, s)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
		return nil
	})
	if err = cmp.Or(err, require(found, "found no script named *%s", scriptExt)); err != nil {
		t.Fatal(err)
	}
}

// Play runs one script as it stands, and then compares every row with the
// model. The error is a [*Failure] if the engine broke a rule.
func Play(ctx context.Context, factory Factory, s Script) error {
	ss, err := sessionFor(ctx, factory, s, s.needs())
	if err == nil {
		_, err = ss.play(ctx, s, false)
	}
	return err
}

func sessionFor(ctx context.Context, factory Factory, s Script, needs capSet) (session, error) {
	if len(s.tables) == 0 {
		return session{}, errors.New("the script is empty")
	}
	ss, err := newSession(ctx, factory, nil)
	if absent := needs.without(ss.caps); err == nil && absent != nil {
		err = fmt.Errorf("the script needs the capabilities %v, which the engine lacks", absent)
	}
	return ss, err
}

// generator returns the generator of the n-th history of a part.
func (c *checker) generator(part, n int) *generator {
	return newGenerator(rand.New(rand.NewPCG(c.cfg.Seed, uint64(part)<<48|uint64(n))).IntN, c.caps)
}

func (c *checker) histories(ctx context.Context) error {
	for n := range c.cfg.Histories {
		s := c.generator(0, n).history(c.cfg.Steps)
		out, err := c.play(ctx, s, false)
		if err != nil {
			return fmt.Errorf("seed %d, history %d: %w", c.cfg.Seed, n, c.shrink(ctx, err))
		}
		c.report.Histories++
		c.report.Steps += len(out.taken)
		c.report.Lengths[len(out.taken)]++
		c.record(s, out)
		c.progress()
	}
	return nil
}

func (c *checker) record(s Script, out outcome) {
	s.steps = out.taken
	for capability, needed := range s.needs() {
		c.used[capability] = c.used[capability] || needed
	}
	for i := range s.steps {
		// These three change how a step is judged, and no script needs them.
		switch step := &s.steps[i]; step.verb {
		case doSearch:
			c.used[ExactSearch], c.used[Graph] = true, c.used[Graph] || step.graph
		case doChanges, doFollow:
			c.used[Expiry] = true
		}
	}
	for l, n := range out.layouts {
		c.report.Layouts[l] += n
	}
}

func (c *checker) progress() {
	if c.cfg.Progress != nil {
		c.cfg.Progress(&c.report)
	}
}

func (c *checker) summary() Report {
	r := c.report
	for _, capability := range AllCapabilities() {
		if c.used[capability] && c.caps[capability] {
			r.Ran = append(r.Ran, capability)
		} else {
			r.Skipped = append(r.Skipped, capability)
		}
	}
	return r
}

func (c *checker) checkRequired() error {
	idle := setOf(c.cfg.Require).without(c.used)
	return require(idle == nil, "lsmtest: the required capabilities %v were not put to use", idle)
}
