package main

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

// peaks are the most bytes that the process has been seen to use.
type peaks struct{ memory, disk atomic.Int64 }

// watch samples the process and its directory until stop is closed.
func (p *peaks) watch(dir string, stop <-chan struct{}) error {
	tick := time.NewTicker(25 * time.Millisecond)
	defer tick.Stop()
	for {
		memory, errMemory := measure.Counter("status", "RssAnon")
		// In this order, a file that is deleted meanwhile does not count twice.
		deleted, errDeleted := measure.DeletedBytes(dir)
		named, errNamed := measure.DirBytes(dir)
		if err := errors.Join(errMemory, errDeleted, errNamed); err != nil {
			return err
		}
		p.memory.Store(max(p.memory.Load(), memory))
		p.disk.Store(max(p.disk.Load(), deleted+named))
		select {
		case <-stop:
			return nil
		case <-tick.C:
		}
	}
}

// bytesWritten returns what the process has passed to write calls, or the pages
// that it has dirtied if they are more.
func bytesWritten() (int64, error) {
	calls, errCalls := measure.Counter("io", "wchar")
	pages, errPages := measure.Counter("io", "write_bytes")
	return max(calls, pages), errors.Join(errCalls, errPages)
}
