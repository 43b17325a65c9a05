package budget

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func fill(t *testing.T, b *Budget, s *Slot[int], value, size int) {
	t.Helper()
	if got, err := s.Load(t.Context(), b.NewShelf(), func() (int, int, error) { return value, size, nil }); got != value || err != nil {
		t.Errorf("got %d, %v; want %d", got, err, value)
	}
}

func TestCacheTakesWhatTheOthersLeave(t *testing.T) {
	b, slots := New(800), make([]Slot[int], 100)
	var pinned, mapped Slot[int]
	pinned.Set(1)
	fill(t, b, &mapped, 1, 0)
	for i := range slots {
		fill(t, b, &slots[i], i, 10)
	}
	for _, c := range []struct{ memtables, indexes, want int64 }{{0, 0, 600}, {200, 100, 300}, {400, 200, 100}} {
		b.Memtables.Store(c.memtables)
		b.CountIndexes(c.indexes)
		b.Trim()
		held := int64(0)
		for i := range slots {
			if slots[i].Peek() != nil {
				held += 10
			}
		}
		if b.Cached() != c.want || held != c.want {
			t.Errorf("%+v: %d bytes are counted and %d held", c, b.Cached(), held)
		}
	}
	if pinned.Peek() == nil || mapped.Peek() == nil {
		t.Error("a value that holds no heap was evicted")
	}
}

func TestValueInUseOutlivesAScan(t *testing.T) {
	b, slots := New(800), make([]Slot[int], 500)
	for i := range slots {
		if fill(t, b, &slots[i], i, 10); slots[0].Peek() == nil {
			t.Fatalf("evicted by load %d", i)
		}
	}
}

func TestFailureIsNotKeptAndSuccessLoadsOnce(t *testing.T) {
	b, failure := New(800), errors.New("failure")
	var slot Slot[int]
	if _, err := slot.Load(t.Context(), b.NewShelf(), func() (int, int, error) { return 1, 10, failure }); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	var loads atomic.Int64
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if got, _ := slot.Load(t.Context(), b.NewShelf(), func() (int, int, error) { loads.Add(1); return 2, 10, nil }); got != 2 {
				t.Errorf("got %d", got)
			}
		})
	}
	if group.Wait(); loads.Load() != 1 || b.Cached() != 10 {
		t.Errorf("%d loads, %d bytes", loads.Load(), b.Cached())
	}
}

func TestLoadsBesideEvictions(t *testing.T) {
	b, slots := New(80), make([]Slot[int], 20)
	var group sync.WaitGroup
	for step := range 4 {
		group.Go(func() {
			for i := range 2000 {
				at := i * (2*step + 1) % len(slots)
				fill(t, b, &slots[at], at, 10)
			}
		})
	}
	if group.Wait(); b.Cached() > 60 {
		t.Errorf("%d bytes are cached", b.Cached())
	}
}

func TestClosedShelvesAreEvictedOnceTheyAddUp(t *testing.T) {
	b, slots := New(8000), make([]Slot[int], 16)
	var shelves []*Shelf
	for i := range slots {
		shelves = append(shelves, b.NewShelf())
		slots[i].Offer(shelves[i], i, 10)
	}
	for i, want := range []int64{160, 160, 130} {
		if shelves[i].Close(); b.Cached() != want {
			t.Errorf("with %d shelves closed, %d bytes are cached; want %d", i+1, b.Cached(), want)
		}
	}
	if slots[0].Peek() != nil || slots[3].Peek() == nil {
		t.Error("the wrong values were evicted")
	}
}

func TestClaimEndsWithItsReleaseOrItsOwner(t *testing.T) {
	b, claim := New(800), new(Claim)
	b.CountIndexes(100)
	claim.Add(b, 30)
	claim.Release()
	claim.Add(b, 10)
	claim.Add(b, 10)
	if b.CountIndexes(50); b.Indexes.Load() != 70 {
		t.Errorf("the indexes have %d bytes, want 70", b.Indexes.Load())
	}
	runtime.KeepAlive(claim)
	for b.Indexes.Load() != 50 {
		runtime.GC()
	}
}
