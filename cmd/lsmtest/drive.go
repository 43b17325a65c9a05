package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/adapter"
	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
	"github.com/freshet-db/freshet/lsmtest"
)

// A driver has the flags and the work that all commands with an adapter share.
type driver struct {
	log     *terminal
	options process.Options
	trace   bool
	save    string
}

func newDriver(cmd *cobra.Command, log *terminal) *driver {
	d, flags := &driver{log: log}, cmd.Flags()
	flags.DurationVar(&d.options.Timeout, "timeout", 30*time.Second, "how long the adapter may take over one reply")
	flags.BoolVar(&d.trace, "trace", false, "print each request (>), reply (<) and line of the adapter's standard error (!)")
	flags.StringVar(&d.save, "save", "", "write the script of a failure to `FILE`")
	return d
}

// parse takes the adapter's command off args, and returns what came before it.
func (d *driver) parse(cmd *cobra.Command, args []string) ([]string, error) {
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash < 0 || dash == len(args):
		return nil, fmt.Errorf("give the adapter's command after --: %s", cmd.UseLine())
	case d.options.Timeout <= 0:
		return nil, errors.New("--timeout must be above 0")
	}
	if d.save != "" {
		// A long run should not end in finding that out.
		if info, err := os.Stat(filepath.Dir(d.save)); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--save: there is no folder %s", filepath.Dir(d.save))
		}
	}
	d.options.Command = args[dash:]
	if d.trace {
		d.options.Trace = d.log.say
	}
	return args[:dash], nil
}

// drive runs check on the adapter, and ends that whatever happens.
func (d *driver) drive(ctx context.Context, check func(*adapter.Adapter) error) error {
	a, err := adapter.Start(ctx, d.options)
	if err == nil {
		err = check(a)
		closing := a.Close()
		if _, told := errors.AsType[*process.Error](err); !told && ctx.Err() == nil {
			err = errors.Join(closing, err)
		}
	}
	f, found := errors.AsType[*lsmtest.Failure](err)
	switch {
	case err == nil:
		return nil
	case found:
		err = errors.Join(err, d.saveScript(f))
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	}
	return failure{err}
}

func (d *driver) saveScript(f *lsmtest.Failure) error {
	switch {
	case d.save == "":
		return nil
	case len(f.Script.Tables()) == 0:
		return fmt.Errorf("%s was not written: no script repeats this failure", d.save)
	}
	return os.WriteFile(d.save, []byte(f.Script.String()), 0o666)
}

func readScript(path string) (lsmtest.Script, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return lsmtest.Script{}, failure{err}
	}
	s, err := lsmtest.Parse(string(text))
	if err != nil {
		return s, failure{fmt.Errorf("%s: %w", path, err)}
	}
	return s, nil
}
