// Package adapter makes an [lsmtest.Factory] of a program that speaks the
// protocol of docs/lsmtest-protocol.md.
package adapter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

// An Adapter is the program, with one engine open at a time. One process serves
// them all, unless it dies.
type Adapter struct {
	// Hello is what the program said of itself.
	Hello protocol.Hello

	options process.Options
	process *process.Process
	scratch string         // holds the folder of each engine
	fault   *process.Error // the first, which a later process must not hide
}

// Start runs the program and greets it. The caller must close the Adapter.
func Start(ctx context.Context, o process.Options) (*Adapter, error) {
	scratch, err := os.MkdirTemp("", "lsmtest-")
	if err != nil {
		return nil, err
	}
	o.Kinds = protocol.Kinds
	a := &Adapter{options: o, scratch: scratch}
	if a.Hello, err = a.start(ctx); err != nil {
		_ = a.Close() // err says more
		return nil, err
	}
	return a, nil
}

func (a *Adapter) start(ctx context.Context) (hello protocol.Hello, err error) {
	p, err := process.Start(a.options)
	if err != nil {
		return hello, err
	}
	a.process = p
	err = p.Call(ctx, "hello", args{"protocol": protocol.Version}, func(result json.RawMessage) error {
		if err := process.Decode(result, &hello); err != nil {
			return err
		}
		return checkHello(hello)
	})
	if err != nil && p.Broken() == nil {
		err = fmt.Errorf("the adapter answered hello with an error: %w", err)
	}
	return hello, err
}

// presumes lists the capabilities whose calls the kit makes for another's sake.
var presumes = map[lsmtest.Capability][]lsmtest.Capability{
	lsmtest.Faults:       {lsmtest.Reopen, lsmtest.Crash},
	lsmtest.Phrases:      {lsmtest.TextSearch},
	lsmtest.HybridSearch: {lsmtest.TextSearch, lsmtest.Search},
	lsmtest.OffsetReset:  {lsmtest.Offsets},
	lsmtest.Buffered:     {lsmtest.Reopen},
	lsmtest.Contention:   {lsmtest.Takeover},
}

// notCarried lists the capabilities that the protocol has no calls or values for.
var notCarried = []lsmtest.Capability{
	lsmtest.Catalog, lsmtest.Predicates, lsmtest.Conditions, lsmtest.Groups, lsmtest.Moves, lsmtest.BatchSchema,
	lsmtest.Defaults, lsmtest.Nullability, lsmtest.WideKeys, lsmtest.TableRenames, lsmtest.RowExpiry,
}

func checkHello(h protocol.Hello) error {
	switch {
	case h.Protocol != protocol.Version:
		return fmt.Errorf(`"protocol" must be %d`, protocol.Version)
	case h.RecallFloor != nil && (*h.RecallFloor < 0 || *h.RecallFloor > 1):
		return errors.New(`"recall_floor" must be from 0 to 1`)
	case h.Retention < 0:
		return errors.New(`"retention_ns" must not be negative`)
	}
	for _, c := range h.Capabilities {
		if !slices.Contains(lsmtest.KnownCapabilities(), c) {
			return fmt.Errorf("no capability is called %q", c)
		}
		if slices.Contains(notCarried, c) {
			return fmt.Errorf("the capability %q is only for adapters in Go", c)
		}
		for _, needed := range presumes[c] {
			if !slices.Contains(h.Capabilities, needed) {
				return fmt.Errorf("the capability %q needs %q", c, needed)
			}
		}
	}
	return nil
}

// Open is an [lsmtest.Factory].
func (a *Adapter) Open(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
	if err := a.revive(ctx); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(a.scratch, "")
	if err != nil {
		return nil, err
	}
	e := &engine{object: object{process: a.process, made: new(atomic.Int64)}, hello: a.Hello, dir: dir}
	err = e.do(ctx, "open", args{
		"tables": protocol.Each(s.Tables, protocol.TableOf), "seed": strconv.FormatUint(s.Seed, 10), "dir": dir,
	})
	switch {
	case err != nil:
		return nil, err
	case a.Hello.Layout:
		return inspected{e}, nil
	}
	return e, nil
}

// revive replaces a process that died, so that the kit can shrink the script
// that killed it. One that hung or babbled stays down, which ends the shrinking:
// a hang would cost its timeout at each try, and babble is no fault of a script.
func (a *Adapter) revive(ctx context.Context) error {
	fault := a.process.Broken()
	if fault == nil {
		return nil
	}
	if a.fault == nil {
		a.fault = fault
	}
	if !fault.Died {
		return fault
	}
	_, err := a.start(ctx)
	return err
}

// Close ends the program and removes its engines' folders. It returns the first
// time that the program broke off, of which the kit may have said nothing: it
// forgives some errors after a fault that it has injected.
func (a *Adapter) Close() error {
	if a.process != nil {
		if fault := a.process.Close(); a.fault == nil {
			a.fault = fault
		}
	}
	err := os.RemoveAll(a.scratch)
	if a.fault != nil {
		return a.fault
	}
	return err
}
