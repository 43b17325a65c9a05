package wal

import (
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/fault"
)

func TestWritersOutlastALackOfDescriptors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fault.NewDisk(1)
		l, _ := open(t, d.Store(), Options{})
		lack := fault.Fault{Ops: fault.CreateFile, Times: 3, Err: syscall.EMFILE}
		d.Inject(lack)
		write(t, l, "a brief lack goes unseen")

		lack.Times = -1
		d.Inject(lack)
		mark, _ := l.Cut()
		var want []string
		var writers sync.WaitGroup
		for i := range 8 {
			want = append(want, fmt.Sprint(i))
			writers.Go(func() { wantKinds(t, tryWrite(l, fmt.Sprint(i)), errs.ErrUnknownOutcome) })
		}
		writers.Wait()
		must(t, l.Err())
		d.Heal()
		must(t, l.Close())
		l, got := open(t, d.Store(), Options{From: mark})
		slices.Sort(got)
		wantRecords(t, got, want...)
		must(t, l.Close())
	})
}

func TestCloseWithoutDescriptorsFreesTheLog(t *testing.T) {
	d := fault.NewDisk(1)
	l, _ := open(t, d.Store(), Options{})
	write(t, l, "kept")
	d.Inject(fault.Fault{Ops: fault.CreateFile, Times: -1, Err: syscall.EMFILE})
	l.Cut()
	queue(t, l, "not written")
	wantKinds(t, l.Close(), errs.ErrFailed)
	if n := d.Handles(); n != 0 {
		t.Errorf("%d files are left open", n)
	}
	d.Heal()
	l, got := open(t, d.Store(), Options{})
	wantRecords(t, got, "kept")
	must(t, l.Close())
}
