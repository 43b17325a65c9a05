package wal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

func TestRecordsComeBack(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		l, got := open(t, r.Store, Options{SegmentSize: 1000})
		wantRecords(t, got)
		var want []string
		for i, size := range []int{0, 1, 7, 8, 9, 0, 5000, int(sizes.Default().SegmentWindow) + 3, sizes.Default().GroupBytes + 1, 2} {
			want = append(want, strings.Repeat(string(rune('a'+i)), size))
			if ticket := queue(t, l, want[i]); i%3 == 0 {
				must(t, l.Sync(bg, ticket))
			}
		}
		queue(t, l, "left to Close")
		must(t, l.Close())
		_, err := l.Append(nil)
		wantKinds(t, err, errs.ErrClosed)

		want = append(want, "left to Close")
		wantRecords(t, read(t, NewReader(r.Store, dir, 0)), want...)
		_, got = open(t, r.Store, Options{})
		wantRecords(t, got, want...)
	})
}

func TestBadArguments(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		_, _, err := tryOpen(r.Store, Options{SegmentSize: -1})
		wantKinds(t, err, errs.ErrInvalid)
		l, _ := open(t, r.Store, Options{})
		must(t, l.Sync(bg, 0))
		wantKinds(t, l.Sync(bg, 1), errs.ErrInvalid)
		_, err = l.Append(make([]byte, MaxRecord+1)) // never touched, so it takes no memory
		wantKinds(t, err, errs.ErrInvalid)
	})
}

func TestCutSplitsTheLog(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		l, _ := open(t, r.Store, Options{SegmentSize: 200})
		r.ResetStats()
		var all []string
		marks := map[Position]int{}
		for i := range 40 {
			if i%7 < 2 {
				pos, _ := l.Cut()
				if again, _ := l.Cut(); again != pos {
					t.Fatalf("an idle cut moved from %d to %d", pos, again)
				}
				marks[pos] = i
			}
			all = append(all, numbered(i, 50))
			queue(t, l, all[i])
		}
		if n := r.Stats().Count(fault.Any); n != 0 {
			t.Fatalf("Append and Cut did I/O: %v", r.Stats())
		}
		end := cut(t, l)
		marks[end] = len(all)
		for pos, i := range marks {
			wantRecords(t, read(t, NewReader(r.Store, dir, pos)), all[i:]...)
		}

		must(t, Trim(bg, r.Store, dir, end))
		write(t, l, "after")
		must(t, l.Close())
		if left := contents(t, r.Store); len(left) > 2 {
			t.Errorf("Trim left %d files", len(left))
		}
		_, got := open(t, r.Store, Options{From: end})
		wantRecords(t, got, "after")
	})
}

func TestWaitersShareACommit(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		synctest.Test(t, func(t *testing.T) {
			r = fresh(r)
			groups := 0
			l, _ := open(t, r.Store, Options{OnSync: func(time.Duration) { groups++ }})
			hold := r.Inject(fault.Fault{Effect: fault.Hold, Ops: r.commit})
			var wg sync.WaitGroup
			for i := range 50 {
				wg.Go(func() {
					if err := tryWrite(l, numbered(i, 0)); err != nil {
						t.Error(err)
					}
				})
				synctest.Wait()
			}
			if l.Durable() != 0 {
				t.Fatal("durable before the sync")
			}
			hold.Release()
			wg.Wait()
			if groups != 2 || l.Durable() != 50 {
				t.Fatalf("%d groups made ticket %d durable", groups, l.Durable())
			}
		})
	})
}

// fresh returns a new rig of r's kind, whose channels belong to the current bubble.
func fresh(r rig) rig {
	if r.ext == extSegment {
		d := fault.NewDisk(1)
		r.Store, r.Injector = d.Store(), d.Injector
	} else {
		s := fault.NewStore(store.NewMemory(), 1)
		r.Store, r.Injector = s, s.Injector
	}
	return r
}

func TestCancelledSync(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		l, _ := open(t, r.Store, Options{})
		hold := r.Inject(fault.Fault{Effect: fault.Hold, Ops: r.commit})
		ctx, cancel := context.WithCancel(bg)
		go func() { <-hold.Reached(); cancel() }()
		ticket := queue(t, l, "one")
		wantKinds(t, l.Sync(ctx, ticket), errs.ErrUnknownOutcome, context.Canceled)

		hold.Release()
		must(t, l.Sync(bg, ticket))
		must(t, l.Sync(ctx, ticket))
		must(t, l.Err())
		wantRecords(t, read(t, NewReader(r.Store, dir, 0)), "one")
	})
}

func TestFailureWakesEveryWaiter(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		synctest.Test(t, func(t *testing.T) {
			r = fresh(r)
			l, _ := open(t, r.Store, Options{})
			write(t, l, "durable")
			r.SetLatency(time.Second)
			r.Inject(fault.Fault{Ops: r.commit, Times: -1})
			r.ResetStats()
			results := make([]error, 4)
			var wg sync.WaitGroup
			for i := range results {
				wg.Go(func() { results[i] = tryWrite(l, numbered(i, 0)) })
				synctest.Wait()
			}
			wg.Wait()
			wantKinds(t, results[0], errs.ErrFailed, errs.ErrUnknownOutcome, fault.ErrInjected)
			_, ticket := l.Cut()
			_, refused := l.Append(nil)
			for _, err := range append(results[1:], refused, l.Sync(bg, ticket), l.Err(), l.Close()) {
				wantKinds(t, err, errs.ErrFailed)
			}
			must(t, l.Sync(bg, 1))
			if n := r.Stats().Count(fault.Sync); n > 1 {
				t.Errorf("a failed fsync was retried: %v", r.Stats())
			}
		})
	})
}

func TestWritersReadersAndTrimTogether(t *testing.T) {
	for name, st := range map[string]store.Store{
		"local": store.NewLocal(t.TempDir()), "disk": fault.NewDisk(1).Store(), "memory": store.NewMemory(),
	} {
		t.Run(name, func(t *testing.T) {
			const writers, each = 8, 100
			l, _ := open(t, st, Options{SegmentSize: 8 << 10})
			for i := range 40 {
				write(t, l, numbered(i, 1000))
			}
			mark := cut(t, l)
			var wg sync.WaitGroup
			wg.Go(func() { l.Release(mark) })
			wg.Go(func() {
				if err := Trim(bg, st, dir, mark/2); err != nil {
					t.Error(err)
				}
			})
			for w := range writers {
				wg.Go(func() {
					ctx := []context.Context{bg, t.Context()}[w%2]
					for i := range each {
						ticket, err := l.Append(fmt.Appendf(nil, "%d %s", w, numbered(i, i*7%300)))
						if i%25 == 0 {
							l.Cut()
						}
						if err = errors.Join(err, l.Sync(ctx, ticket)); err != nil {
							t.Error(err)
						}
					}
				})
			}
			defer wg.Wait()
			var next [writers]int
			for r, seen := NewReader(st, dir, mark), 0; seen < writers*each && !t.Failed(); {
				for _, record := range read(t, r) {
					w := int(record[0] - '0')
					wantRecords(t, []string{record[2:]}, numbered(next[w], next[w]*7%300))
					next[w]++
					seen++
				}
			}
		})
	}
}

func TestReaderResumesAfterAnError(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		reader := NewReader(r.Store, dir, 0)
		wantRecords(t, read(t, reader))
		l, _ := open(t, r.Store, Options{})
		queue(t, l, "a")
		queue(t, l, "b")
		write(t, l, "c", "d")
		errStop := errors.New("stop")
		wantKinds(t, reader.Read(bg, func(record []byte) error {
			if string(record) == "b" {
				return errStop
			}
			return nil
		}), errStop)
		wantRecords(t, read(t, reader), "b", "c", "d")

		must(t, l.Close())
		wantRecords(t, read(t, reader))
		l, _ = open(t, r.Store, Options{Epoch: 1})
		write(t, l, "e")
		r.ResetStats()
		wantRecords(t, read(t, reader), "e")
		if r.Stats().Count(fault.Changes) > 0 {
			t.Errorf("the reader wrote: %v", r.Stats())
		}
	})
}

// closedLog writes seven records over several files.
func closedLog(t *testing.T, st store.Store) (records []string) {
	l, _ := open(t, st, Options{SegmentSize: 100})
	for i := range 7 {
		records = append(records, numbered(i, i))
	}
	queue(t, l, records[0])
	write(t, l, records[1:]...)
	must(t, l.Close())
	return records
}

func TestEveryByteFlip(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		want := closedLog(t, r.Store)
		files := contents(t, r.Store)
		for name, data := range files {
			for off := range len(data) {
				st := fresh(r).Store
				for name, data := range files {
					must(t, st.Create(bg, name, []byte(data)))
				}
				edit(t, st, name, flip(off))
				before := contents(t, st)

				var salvaged []string
				damage, err := Salvage(bg, st, dir, 0, collect(&salvaged))
				must(t, err)
				l, got, err := tryOpen(st, Options{})
				wantRecords(t, salvaged, got...)
				if err == nil {
					must(t, damage)
					wantRecords(t, got, want...)
					must(t, l.Close())
					continue
				}
				wantKinds(t, err, errs.ErrCorrupt)
				wantKinds(t, damage, errs.ErrCorrupt)
				wantRecords(t, got, want[:len(got)]...)
				if text := strings.ReplaceAll(err.Error(), `\`, "/"); !strings.Contains(text, name) || !strings.Contains(text, "offset") {
					t.Fatalf("the error for %s at %d does not say where: %v", name, off, err)
				}
				if !maps.Equal(contents(t, st), before) {
					t.Fatal("Open changed a damaged log")
				}
			}
		}
	})
}

func TestMissingFile(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		closedLog(t, r.Store)
		files, err := list(bg, r.Store, dir)
		must(t, err)
		if r.ext == extSlot {
			files = files[:len(files)-1] // nothing can vouch for the last slot
		}
		for _, f := range files {
			data, err := r.Get(bg, f.name)
			must(t, err)
			must(t, r.Delete(bg, f.name))
			_, _, err = tryOpen(r.Store, Options{})
			wantKinds(t, err, errs.ErrCorrupt)
			wantKinds(t, NewReader(r.Store, dir, f.pos).Read(bg, collect(new([]string))), errs.ErrCorrupt)
			must(t, r.Create(bg, f.name, data))
		}
	})
}

func TestSalvageSaysWhatIsLost(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		l, _ := open(t, r.Store, Options{})
		write(t, l, "kept")
		pos := cut(t, l)
		for range 3 {
			write(t, l, "lost")
			cut(t, l)
		}
		must(t, r.Delete(bg, fileName(dir, pos, r.ext)))
		var got []string
		damage, err := Salvage(bg, r.Store, dir, 0, collect(&got))
		must(t, err)
		wantRecords(t, got, "kept")
		if !strings.Contains(fmt.Sprint(damage), "2 later files") {
			t.Errorf("got %v", damage)
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		closedLog(t, r.Store)
		edit(t, r.Store, fileName(dir, 1, r.ext), func(data []byte) []byte {
			le.PutUint16(data[4:], formatVersion+1)
			le.PutUint32(data[44:], wire.Checksum(data[:44]))
			return data
		})
		_, _, err := tryOpen(r.Store, Options{})
		wantKinds(t, err, errs.ErrInvalid)
	})
}

func TestForeignFiles(t *testing.T) {
	eachKind(t, func(t *testing.T, r rig) {
		want := closedLog(t, r.Store)
		foreign := []string{dir + "/notes.txt", dir + "/1.log", dir + "/000000000001.bak", dir + "/old/000000000099" + r.ext}
		for _, name := range foreign {
			must(t, r.Create(bg, name, []byte("x")))
		}
		wantRecords(t, read(t, NewReader(r.Store, dir, 0)), want...)

		// A log of the other kind must not pass for an empty one.
		other := store.NewMemory()
		if r.ext == extSlot {
			other = fault.NewDisk(1).Store()
		}
		for name, data := range contents(t, r.Store) {
			must(t, other.Create(bg, name, []byte(data)))
		}
		_, _, err := tryOpen(other, Options{})
		wantKinds(t, err, errs.ErrInvalid)

		must(t, Trim(bg, r.Store, dir, 1000))
		for _, name := range foreign {
			_, err := r.Get(bg, name)
			must(t, err)
		}
	})
}
