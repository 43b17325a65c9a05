//go:build linux

package main

import (
	"context"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/store"
)

// A meter is a local store that counts its reads, and the bytes that describe the database:
// all that is written but data files and the log.
type meter struct {
	store.Disk
	manifests, reads atomic.Int64
}

func newMeter(dir string) *meter { return &meter{Disk: store.NewLocal(dir).(store.Disk)} }

func (m *meter) Create(ctx context.Context, name string, data []byte) error {
	m.manifests.Add(int64(len(data)))
	return m.Disk.Create(ctx, name, data)
}

func (m *meter) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := m.Disk.Upload(ctx, name, write); err != nil || strings.Contains(name, "/data/") {
		return err
	}
	info, err := os.Stat(m.Path(name))
	if err == nil {
		m.manifests.Add(info.Size())
	}
	return err
}

func (m *meter) Get(ctx context.Context, name string) ([]byte, error) {
	m.reads.Add(1)
	return m.Disk.Get(ctx, name)
}

func (m *meter) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	m.reads.Add(1)
	return m.Disk.ReadAt(ctx, name, p, off)
}

func (m *meter) List(ctx context.Context, dir string) ([]store.Object, error) {
	m.reads.Add(1)
	return m.Disk.List(ctx, dir)
}

// A cost is what some work took. All but its seconds include the background work that follows from it.
type cost struct{ manifests, reads, cpu, seconds float64 }

func (m *meter) cost(name string, work func() error) (cost, error) {
	manifests, reads, cpu := m.manifests.Load(), m.reads.Load(), cpuTime()
	seconds, err := measure.Seconds(name, work)
	measure.Settle()
	return cost{float64(m.manifests.Load() - manifests), float64(m.reads.Load() - reads), (cpuTime() - cpu).Seconds(), seconds}, err
}

// cpuTime returns that of the process so far, the kernel's included.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
