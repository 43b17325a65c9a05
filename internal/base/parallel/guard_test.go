//go:build unix

package parallel_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/storage/vfs"
)

func TestFaultOnEveryWorkerIsCorrupt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, make([]byte, 1<<16), 0o600); err != nil {
		t.Fatal(err)
	}
	data, unmap, err := vfs.OS{}.Map(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unmap() })
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	const workers = 4
	var all sync.WaitGroup
	all.Add(workers)
	err = parallel.Limit(t.Context(), workers, workers, func(int) error {
		all.Done()
		all.Wait()
		return errors.New(string(bytes.Clone(data)))
	})
	if !errors.Is(err, errs.ErrCorrupt) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	if debug.SetPanicOnFault(false) {
		t.Error("the caller's goroutine was left changed")
	}
}

func TestOtherPanicsPassTheGuard(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("a nil pointer did not panic")
		}
	}()
	steps := make([]*error, 1)
	_ = parallel.Limit(t.Context(), 1, 1, func(i int) error { return *steps[i] })
}
