//go:build linux

package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// A cost is that of opening a table for writing and making its first reads.
type cost struct {
	seconds  float64
	touched  int64 // bytes of read calls and of mapped pages faulted in
	fromDisk int64 // bytes, with the kernel's read-ahead
}

func (t *table) open(ctx context.Context) (c cost, err error) {
	measure.Settle()
	callsBefore, diskBefore, err := bytesRead()
	if err != nil {
		return c, err
	}
	var db *freshet.DB
	c.seconds, err = measure.Seconds("open", func() (err error) {
		if db, err = freshet.Open(ctx, t.dir, freshet.WithMustExist()); err != nil {
			return err
		}
		return t.firstReads(ctx, db)
	})
	if db == nil {
		return c, err
	}
	calls, disk, errRead := bytesRead()
	resident, errResident := measure.ResidentBytes(t.dir)
	c.touched, c.fromDisk = calls-callsBefore+resident, disk-diskBefore
	return c, errors.Join(err, errRead, errResident, db.Close())
}

func (t *table) timer(ctx context.Context) measure.Side {
	return func() (float64, error) {
		c, err := t.open(ctx)
		return c.seconds, err
	}
}

// warmAndCold opens the table with its files in the page cache, and then without.
func (t *table) warmAndCold(ctx context.Context) (warm, cold cost, err error) {
	if warm, err = t.open(ctx); err != nil {
		return warm, cold, err
	}
	if err := filepath.WalkDir(t.dir, evict); err != nil {
		return warm, cold, err
	}
	cold, err = t.open(ctx)
	return warm, cold, err
}

func evict(path string, entry fs.DirEntry, err error) error {
	if err != nil || entry.IsDir() {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

func bytesRead() (calls, disk int64, err error) {
	calls, errCalls := measure.Counter("io", "rchar")
	disk, errDisk := measure.Counter("io", "read_bytes")
	return calls, disk, errors.Join(errCalls, errDisk)
}
