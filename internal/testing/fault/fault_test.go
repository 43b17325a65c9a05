package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/storetest"
)

var ctx = context.Background()

func TestConformance(t *testing.T) {
	d := NewDisk(1)
	for _, st := range []store.Store{d.Store(), NewStore(store.NewMemory(), 1)} {
		if err := storetest.Check(ctx, st); err != nil {
			t.Errorf("%T: %v", st, err)
		}
	}
	if d.Handles() != 0 || d.Used() != 0 {
		t.Errorf("%d handles and %d bytes are left", d.Handles(), d.Used())
	}
}

func TestWhichOperationsAreHit(t *testing.T) {
	// For each of six Puts: . went well, x was refused, ! was applied and then failed.
	for want, f := range map[string]Fault{
		"x.....": {},
		"..!!..": {Nth: 3, Times: 2, After: true},
		"...x.x": {Name: "odd", Nth: 2, Times: -1},
		"......": {Ops: Get | Create},
		"..xxxx": {Effect: Crash, Nth: 3},
		".!xxxx": {Effect: Crash, Nth: 2, After: true},
	} {
		inner := store.NewMemory()
		s := NewStore(inner, 1)
		injection := s.Inject(f)
		var got string
		for i := range 6 {
			name := fmt.Sprint([]string{"even", "odd"}[i%2], i)
			err := s.Put(ctx, name, nil)
			switch _, missing := inner.Get(ctx, name); {
			case err == nil:
				got += "."
			case missing != nil:
				got += "x"
			default:
				got += "!"
			}
		}
		if got != want || injection.Fired() == (want == "......") {
			t.Errorf("%+v: got %s, want %s", f, got, want)
		}
	}
}

func TestHold(t *testing.T) {
	for want, end := range map[error]func(*Store, context.CancelFunc){
		nil:              func(s *Store, _ context.CancelFunc) { s.Heal() },
		ErrCrashed:       func(s *Store, _ context.CancelFunc) { s.Crash() },
		context.Canceled: func(_ *Store, cancel context.CancelFunc) { cancel() },
	} {
		s := NewStore(store.NewMemory(), 1)
		hold := s.Inject(Fault{Effect: Hold})
		held, cancel := context.WithCancel(ctx)
		go func() { <-hold.Reached(); end(s, cancel) }()
		if err := s.Put(held, "a", nil); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		clone, err := s.CrashCopy(ctx, 1)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := clone.Get(ctx, "a"); (err == nil) != (want == nil) {
			t.Errorf("after %v, reading gave %v", want, err)
		}
		cancel()
	}
}

func TestStats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewStore(store.NewMemory(), 1)
		s.SetLatency(time.Hour)
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				_ = s.Create(ctx, fmt.Sprint(i), []byte("abc"))
				_, _ = s.Get(ctx, fmt.Sprint(i))
			})
		}
		wg.Wait()
		first, _ := s.List(ctx, "")
		second, _ := s.List(ctx, "")
		if slices.Equal(first, second) {
			t.Error("listings are not shuffled")
		}
		stats := s.Stats()
		got := fmt.Sprint(stats, "; ", stats.Count(Changes), stats.BytesRead, stats.BytesWritten)
		if want := "20 get, 2 list, 20 create, 4 round trips; 20 60 60"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestShortWrite(t *testing.T) {
	d := NewDisk(1)
	d.Inject(Fault{Effect: ShortWrite, Ops: Write})
	d.Inject(Fault{Ops: Remove})
	if err := d.Store().Put(ctx, "a", make([]byte, 1000)); !errors.Is(err, ErrInjected) || d.Used() == 0 || d.Used() >= 1000 {
		t.Fatalf("got %v, with %d bytes written", err, d.Used())
	}
}
