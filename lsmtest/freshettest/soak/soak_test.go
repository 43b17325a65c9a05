package main

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

func TestReport(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), strings.Fields("-histories 7 -crashes 0 -steps 10 -variant objects"), &out, &out); err != nil {
		t.Fatal(err, out.String())
	}
	for _, want := range []string{`(?m)^ +7 .* all$`, ` 7  1 to 10`, `memtable`, `0 failures with seed 1`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}

type blind struct{ lsmtest.Engine }

func (blind) Scan(context.Context, lsmtest.Query) ([]lsmtest.Row, error) { return nil, nil }

func TestFailurePrintsSeedAndScript(t *testing.T) {
	factory := func(ctx context.Context, setup lsmtest.Setup) (lsmtest.Engine, error) {
		e, err := freshettest.Factory(freshettest.Options{})(ctx, setup)
		return blind{e}, err
	}
	var log strings.Builder
	s := &soak{histories: 100, steps: 10, patience: 1, seed: 7, log: &log, variants: []*variant{{name: "blind", factory: factory}}}
	s.run(t.Context())
	if text := log.String(); s.failures != 1 || !strings.Contains(text, "-seed 7 on blind") || !strings.Contains(text, "\nput t {") {
		t.Errorf("%d failures, logged as:\n%s", s.failures, text)
	}
}

func TestInterruptKeepsTheFailureBeingShrunk(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var failed bool
	factory := func(ctx context.Context, setup lsmtest.Setup) (lsmtest.Engine, error) {
		if failed {
			interrupt()
		}
		e, err := freshettest.Factory(freshettest.Options{})(ctx, setup)
		return refusing{e, &failed}, err
	}
	var log strings.Builder
	s := &soak{histories: 1, steps: 10, patience: 1, log: &log, variants: []*variant{{name: "refusing", factory: factory}}}
	if s.run(ctx); ctx.Err() == nil || s.failures != 1 || !strings.Contains(log.String(), "no writes today") {
		t.Errorf("%d failures after the interrupt (%v), logged as:\n%s", s.failures, ctx.Err(), &log)
	}
}

type refusing struct {
	lsmtest.Engine
	failed *bool
}

func (r refusing) Write(context.Context, lsmtest.Batch) (lsmtest.Result, error) {
	*r.failed = true
	return lsmtest.Result{}, errors.New("no writes today")
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{"-variant tape": "disk-tiny", "-steps 0": "-steps", "100": "only flags"} {
		err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
