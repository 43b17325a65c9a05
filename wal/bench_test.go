package wal

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/store"
)

// BenchmarkCommit times durable records on the disk of the temporary directory,
// beside a bare loop that appends each to a file and syncs it. The log is
// released every 64 MiB, as a database would.
func BenchmarkCommit(b *testing.B) {
	for _, size := range []int{150, 100_000} {
		record := make([]byte, size)
		b.Run(fmt.Sprintf("%dB/bare", size), func(b *testing.B) {
			f, err := vfs.OS{}.Open(filepath.Join(b.TempDir(), "bare"), vfs.Create)
			must(b, err)
			defer f.Close()
			for off := int64(0); b.Loop(); off += int64(size) {
				_, err := f.WriteAt(record, off)
				must(b, errors.Join(err, f.Sync()))
			}
		})
		for _, writers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%dB/writers=%d", size, writers), func(b *testing.B) { commit(bg, b, record, writers) })
		}
		b.Run(fmt.Sprintf("%dB/cancellable", size), func(b *testing.B) { commit(b.Context(), b, record, 1) })
	}
}

func commit(ctx context.Context, b *testing.B, record []byte, writers int) {
	l, _ := open(b, store.NewLocal(b.TempDir()), Options{})
	var (
		wg   sync.WaitGroup
		next atomic.Int64
	)
	b.ReportAllocs()
	b.ResetTimer()
	for range writers {
		wg.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				ticket, err := l.Append(record)
				var mark Position
				if n%int64(64<<20/len(record)) == 0 {
					mark, ticket = l.Cut()
				}
				if err = errors.Join(err, l.Sync(ctx, ticket)); err != nil {
					b.Error(err)
					return
				}
				if mark > 0 {
					wg.Go(func() { l.Release(mark) })
				}
			}
		})
	}
	wg.Wait()
	b.StopTimer()
}
