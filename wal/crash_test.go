package wal

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

// A history is what the users of one log know, across its crashes.
type history struct {
	opts    Options  // with the committed mark
	records []string // from the mark on: all that may be in the log
	sure    int      // how many of them must be
	written int
}

// reopen checks what a log replays, which from then on must stay.
func (h *history) reopen(t *testing.T, d *fault.Disk) (*Log, error) {
	t.Helper()
	l, got, err := tryOpen(d.Store(), h.opts)
	if errors.Is(err, errs.ErrCorrupt) {
		t.Fatal(err)
	}
	if err == nil {
		wantRecords(t, got, h.records[:min(max(len(got), h.sure), len(h.records))]...)
		h.records, h.sure = got, len(got)
	}
	return l, err
}

// run goes through every kind of operation, until one fails.
func (h *history) run(t *testing.T, d *fault.Disk, steps int) error {
	l, err := h.reopen(t, d)
	if err != nil {
		return err
	}
	defer l.Close()
	for step := range steps {
		h.written++
		record := numbered(h.written, h.written*397%1100)
		if err := tryWrite(l, record); err != nil {
			if errors.Is(err, errs.ErrUnknownOutcome) {
				h.records = append(h.records, record)
			}
			return err
		}
		h.records = append(h.records, record)
		h.sure = len(h.records)
		if step%5 != 4 {
			continue
		}
		mark, ticket := l.Cut()
		if err := l.Sync(bg, ticket); err != nil {
			return err
		}
		h.opts.From, h.records, h.sure = mark, nil, 0
		if step%10 == 4 {
			l.Release(mark)
		} else if err := Trim(bg, d.Store(), dir, mark); err != nil {
			return err
		}
	}
	return l.Close()
}

func (h history) clone() *history {
	h.records = slices.Clone(h.records)
	return &h
}

// sweep runs a history with a fault at each of its operations in turn, and
// passes on each disk that may result.
func sweep(t *testing.T, from *history, start *fault.Disk, f fault.Fault, steps int, then func(*history, *fault.Disk)) {
	for f.Nth = 1; ; f.Nth++ {
		h, d, seed := from.clone(), start.KillCopy(uint64(f.Nth)), uint64(f.Nth)*100
		injection := d.Inject(f)
		err := h.run(t, d, steps)
		if n := d.Handles(); n != 0 {
			t.Fatalf("operation %d: %d files are left open", f.Nth, n)
		}
		if !injection.Fired() {
			must(t, err)
			return
		}
		then(h.clone(), d.KillCopy(seed))
		for i := range uint64(4) {
			then(h.clone(), d.CrashCopy(seed+i))
		}
	}
}

// survives checks that a log opens, and is the same after each further crash.
func survives(t *testing.T, h *history, d *fault.Disk) {
	wantKinds(t, NewReader(d.Store(), dir, h.opts.From).Read(bg, collect(new([]string))))
	for i := range uint64(2) {
		l, err := h.reopen(t, d)
		must(t, err)
		d.Crash()
		l.Close()
		d = d.CrashCopy(uint64(h.written) + i)
	}
	must(t, h.run(t, d, 1))
	must(t, h.run(t, d.CrashCopy(0), 0))
}

func TestFaultAtEveryOperation(t *testing.T) {
	for _, f := range []fault.Fault{
		{Effect: fault.Crash},
		{Effect: fault.Fail},
		{Effect: fault.Fail, After: true, Ops: fault.Changes},
		{Effect: fault.ShortWrite, Ops: fault.Write},
	} {
		t.Run(fmt.Sprint(f.Effect, f.After), func(t *testing.T) {
			h := &history{opts: Options{SegmentSize: 1500}}
			sweep(t, h, fault.NewDisk(1), f, 17, func(h *history, d *fault.Disk) { survives(t, h, d) })
		})
	}
}

func TestFaultDuringRecovery(t *testing.T) {
	for _, effect := range []fault.Effect{fault.Crash, fault.Fail} {
		f := fault.Fault{Effect: effect, Ops: fault.Sync | fault.SyncDir}
		sweep(t, &history{opts: Options{SegmentSize: 1000}}, fault.NewDisk(1), f, 4, func(h *history, d *fault.Disk) {
			sweep(t, h, d, f, 1, func(h *history, d *fault.Disk) { survives(t, h, d) })
		})
	}
}
