package lsmtest

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"
)

const scriptExt = ".lsm"

//go:embed scenarios/*.lsm
var scenarioFiles embed.FS

type scenario struct {
	name   string
	script Script
}

var scenarios = sync.OnceValue(func() []scenario {
	const dir = "scenarios/"
	names, _ := fs.Glob(scenarioFiles, dir+"*") // only a bad pattern fails
	all := make([]scenario, len(names))
	for i, name := range names {
		s, err := readScript(scenarioFiles, name)
		if err != nil {
			panic(fmt.Sprintf("lsmtest: built-in script %s: %v", name, err))
		}
		all[i] = scenario{strings.TrimSuffix(name[len(dir):], scriptExt), s}
	}
	return all
})

// Scenarios yields the built-in scripts by name, in order. Each is a fault that
// engines of this kind are known for, reduced to a small case.
func Scenarios() iter.Seq2[string, Script] {
	return func(yield func(string, Script) bool) {
		for _, s := range scenarios() {
			if !yield(s.name, s.script) {
				return
			}
		}
	}
}

func readScript(fsys fs.FS, name string) (Script, error) {
	text, err := fs.ReadFile(fsys, name)
	if err != nil {
		return Script{}, err
	}
	return Parse(string(text))
}

// arrangements put the writes of a scenario into each layout.
var arrangements = []struct {
	name    string
	arrange func([]step) []step
}{
	{"separate batches", slices.Clone[[]step]},
	{"one batch", joinWrites},
	{"across a frozen memtable", afterWrites([]verb{doFreeze}, nil)},
	{"all frozen", afterWrites([]verb{doFreeze}, []verb{doFreeze})},
	{"across a flush", afterWrites([]verb{doFlush}, nil)},
	{"flushed", afterWrites([]verb{doFlush}, []verb{doFlush})},
	{"compacted", afterWrites([]verb{doFlush}, []verb{doFlush, doCompact})},
	{"reopened", afterWrites([]verb{doReopen}, []verb{doReopen})},
	{"flushed and reopened", afterWrites([]verb{doFlush}, []verb{doFlush, doReopen})},
}

// afterWrites adds the steps between to each write that another write follows,
// and the steps last to the others.
func afterWrites(between, last []verb) func([]step) []step {
	return func(steps []step) []step {
		var out []step
		for i, s := range steps {
			if out = append(out, s); s.verb != doWrite {
				continue
			}
			added := last
			if i+1 < len(steps) && steps[i+1].verb == doWrite {
				added = between
			}
			for _, v := range added {
				out = append(out, step{verb: v})
			}
		}
		return out
	}
}

func joinWrites(steps []step) []step {
	plain := func(s step) bool {
		return s.verb == doWrite && s.fault.At == 0 && s.batch.Advances == nil && s.want == nil
	}
	var out []step
	for _, s := range steps {
		if len(out) == 0 || !plain(s) || !plain(out[len(out)-1]) {
			out = append(out, s)
			continue
		}
		last := &out[len(out)-1]
		last.source = last.String() + "; " + s.String()
		last.batch.Ops = slices.Concat(last.batch.Ops, s.batch.Ops)
	}
	return out
}

func (c *checker) scenario(ctx context.Context, s Script) error {
	if c.cfg.NoNUL {
		var err error
		if s, err = Parse(strings.ReplaceAll(s.String(), `\x00`, `\x01`)); err != nil {
			return err
		}
	}
	steps := s.steps
	for i, a := range arrangements {
		if s.steps = a.arrange(steps); i > 0 && len(s.steps) == len(steps) {
			continue
		}
		if absent := s.needs().without(c.caps); absent != nil {
			c.report.Weakened[fmt.Sprintf("a scenario did not run in the layout %q, which needs %v", a.name, absent)]++
			continue
		}
		out, err := c.play(ctx, s, false)
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, c.shrink(ctx, err))
		}
		c.report.Scenarios++
		c.record(s, out)
	}
	return nil
}
