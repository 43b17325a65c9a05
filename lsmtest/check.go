package lsmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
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
	// LargeHistories is the number of histories at true size, for an engine that
	// declares [Large]: 3 if zero, none if negative. A negative number also leaves out
	// the one history of some hundreds of rows of all types, which needs no capability.
	LargeHistories int
	// Shrinks is the number of plays that shrinking one failure may cost: 3,000 if
	// zero, none if negative. A play costs one more for each 1,000 rows.
	Shrinks int
	// Tables, if set, take the place of generated tables in the random histories and
	// the sweeps. Each history uses one of them or, with [MultiTable], up to two.
	Tables []Table
	// NoNUL keeps the character NUL out of strings, for an engine that refuses it.
	NoNUL bool
	// SkipScenarios leaves out the named scenarios, which no seed changes.
	SkipScenarios bool
	// SkipNamed leaves out these scenarios alone.
	SkipNamed []string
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
	ss := session{factory: factory, caps: capabilitiesOf(e, skip), floor: -1, shrinks: defaultShrinks}
	if a, ok := e.(Approximator); ok {
		ss.floor = a.RecallFloor()
	}
	return ss, errors.Join(require(ss.floor <= 1, "the floor of recall is %v, and cannot be above 1", ss.floor), e.Close())
}

// validate checks what does not depend on the engine.
func (cfg Config) validate() error {
	if unknown := setOf(slices.Concat(cfg.Require, cfg.Skip)).without(setOf(KnownCapabilities())); unknown != nil {
		return fmt.Errorf("unknown capabilities %v", unknown)
	}
	if cfg.Steps < 0 {
		return fmt.Errorf("a history cannot have %d steps", cfg.Steps)
	}
	for _, name := range cfg.SkipNamed {
		if !slices.ContainsFunc(scenarios(), func(s scenario) bool { return s.name == name }) {
			return fmt.Errorf("there is no scenario %q to skip", name)
		}
	}
	for _, t := range cfg.Tables {
		if t.Name == "" {
			return errors.New("a table has no name")
		}
		if slices.ContainsFunc(t.Key, func(name string) bool { return t.indexOn(name).Kind == IndexText }) {
			return fmt.Errorf("table %s has a text index on its key, whose values the kit does not make of words", t.Name)
		}
	}
	_, err := NewModel(cfg.Tables...)
	return err
}

func newChecker(ctx context.Context, factory Factory, cfg Config) (*checker, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	ss, err := newSession(ctx, factory, cfg.Skip)
	if err != nil {
		return nil, err
	}
	if absent := setOf(cfg.Require).without(ss.caps); absent != nil {
		return nil, fmt.Errorf("the engine lacks the required capabilities %v", absent)
	}
	for _, t := range cfg.Tables {
		if absent := (Script{tables: []Table{t}}).needs().without(ss.caps); absent != nil {
			return nil, fmt.Errorf("table %s needs the capabilities %v, which the engine lacks", t.Name, absent)
		}
	}
	ss.shrinks = cmp.Or(cfg.Shrinks, defaultShrinks)
	cfg.LargeHistories = cmp.Or(cfg.LargeHistories, 3)
	cfg.Histories = cmp.Or(cfg.Histories, 300)
	cfg.Steps = cmp.Or(cfg.Steps, defaultSteps)
	cfg.Sweeps = cmp.Or(cfg.Sweeps, 3)
	return &checker{ss, cfg, newReport(), capSet{}}, nil
}

// A part is a piece of a check that can be a subtest.
type part struct {
	name   string
	absent []Capability
	run    func(context.Context) error
}

// parts puts the histories first and the large ones last, since small failures shrink best.
func (c *checker) parts() []part {
	parts := []part{{"histories", nil, c.histories}}
	for name, s := range Scenarios() {
		absent := s.needs().without(c.caps)
		skip := c.cfg.SkipScenarios || slices.Contains(c.cfg.SkipNamed, name)
		if absent != nil || skip {
			c.report.SkippedScenarios = append(c.report.SkippedScenarios, name)
		}
		if !skip {
			parts = append(parts, part{"scenarios/" + name, absent, func(ctx context.Context) error { return c.scenario(ctx, s) }})
		}
	}
	return append(parts,
		part{"sweeps", capSet{Faults: true}.without(c.caps), c.sweeps},
		part{"concurrent", capSet{Concurrent: true}.without(c.caps), c.concurrent},
		part{"large", capSet{Large: true}.without(c.caps), c.largeHistories},
	)
}

// Check runs random histories, the named scenarios, fault sweeps, concurrent calls
// and histories at true size, as far as the engine's capabilities allow. It stops
// at the first error, which wraps a [*Failure] if the engine broke a rule.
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

// generator returns the generator of the n-th history of a part.
func (c *checker) generator(part, n int) *generator {
	g := newGenerator(rand.New(rand.NewPCG(c.cfg.Seed, uint64(part)<<48|uint64(n))).IntN, c.caps)
	g.tables, g.noNUL = c.cfg.Tables, c.cfg.NoNUL
	return g
}

func (c *checker) histories(ctx context.Context) error {
	searches := tallies{}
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
		searches.add(s, out, "")
		c.progress()
	}
	if c.cfg.Histories < 0 {
		return nil
	}
	g := c.generator(4, 0)
	for _, s := range slices.Concat(g.typeHistories(), g.recallHistories(c.floor >= 0), c.generator(6, 0).momentHistories()) {
		out, err := c.play(ctx, s, false)
		if err != nil {
			return fmt.Errorf("seed %d, the history of one type, metric or moment: %w", c.cfg.Seed, c.shrink(ctx, err))
		}
		c.record(s, out)
		searches.add(s, out, "")
	}
	if err := c.judgeRecall(ctx, searches); err != nil || len(c.cfg.Tables) > 0 || c.cfg.LargeHistories < 0 {
		return err
	}
	s := g.wideHistory()
	out, err := c.play(ctx, s, false)
	if err != nil {
		return fmt.Errorf("seed %d, the history of all types: %w", c.cfg.Seed, c.shrink(ctx, err))
	}
	c.record(s, out)
	return nil
}

func (c *checker) record(s Script, out outcome) {
	s.steps = out.taken
	for capability, needed := range s.needs() {
		c.used[capability] = c.used[capability] || needed
	}
	for i := range s.steps {
		// These change how a step is judged, and no script needs them.
		switch step := &s.steps[i]; step.verb {
		case doSearch:
			c.used[ExactSearch], c.used[Graph] = true, c.used[Graph] || step.graph
		case doChanges, doFollow:
			c.used[Expiry], c.used[StrictFeed] = true, c.used[StrictFeed] || step.verb == doChanges
		}
	}
	for l, n := range out.layouts {
		c.report.Layouts[l] += n
	}
	for why, n := range out.weakened {
		c.report.Weakened[why] += n
	}
}

func (c *checker) progress() {
	if c.cfg.Progress != nil {
		c.cfg.Progress(&c.report)
	}
}

func (c *checker) summary() Report {
	r := c.report
	for _, capability := range KnownCapabilities() {
		if c.used[capability] && c.caps[capability] {
			r.Ran = append(r.Ran, capability)
		} else {
			r.Skipped = append(r.Skipped, capability)
		}
	}
	if idle := c.caps.without(c.used); idle != nil {
		r.Weakened[fmt.Sprintf("the engine has %v, but no step used them", idle)] = 1
	}
	if c.cfg.NoNUL {
		r.Weakened["no string held a NUL"] = 1
	}
	return r
}

func (c *checker) checkRequired() error {
	idle := setOf(c.cfg.Require).without(c.used)
	return require(idle == nil, "lsmtest: the required capabilities %v were not put to use", idle)
}
