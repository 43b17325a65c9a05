package dbtest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// Latency is the time that a request to a distant store takes.
const Latency = 17 * time.Millisecond

// Process returns one process's view of a shared object store.
func Process(shared store.Store) *fault.Store { return fault.NewStore(shared, 1) }

// NewObjectStore returns an empty store that is neither a disk nor mapped.
func NewObjectStore() *fault.Store { return Process(store.NewMemory()) }

// Usage returns the number and the bytes of the objects whose names contain part.
func Usage(st store.Store, part string) (n int, bytes int64) {
	for _, o := range Must(st.List(ctx, "")) {
		if strings.Contains(o.Name, part) {
			n, bytes = n+1, bytes+o.Size
		}
	}
	return n, bytes
}

// MainChain returns the chain of main.
func MainChain(st store.Store) *catalog.Chain {
	return &catalog.Chain{Store: st, Dir: manifest.Main, Now: time.Now}
}

// Bubble runs a subtest on a fake clock.
func Bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// OnEachStore runs a test on a disk and on an object store.
func OnEachStore(t *testing.T, test func(*testing.T, store.Store)) {
	Bubble(t, "disk", func(t *testing.T) { test(t, fault.NewDisk(1).Store()) })
	Bubble(t, "objects", func(t *testing.T) { test(t, NewObjectStore()) })
}

// AtEachRequest runs a test with a fault before, and then after, the first
// request, the second, and so on, until the test reports that it never struck.
// A subtest that -run or -failfast leaves out reports nothing, so there is a bound.
func AtEachRequest(t *testing.T, effect fault.Effect, test func(*testing.T, fault.Fault) (struck bool)) {
	const maxRequests = 1000
	for n, struck := 1, true; struck && !t.Failed() && n <= maxRequests; n++ {
		for _, after := range []bool{false, true} {
			Bubble(t, fmt.Sprintf("request=%d,applied=%t", n, after), func(t *testing.T) {
				struck = test(t, fault.Fault{Effect: effect, Nth: n, After: after})
				if !struck && n == 1 {
					t.Fatal("there was no request")
				} else if struck && n == maxRequests {
					t.Fatal("there is no end to the requests")
				}
			})
		}
	}
}

// Stall runs work until a fault holds it, and then meanwhile, and then the rest of
// work. If the fault never strikes, meanwhile comes after work.
func Stall(st interface {
	Inject(fault.Fault) *fault.Injection
}, f fault.Fault, work func() error, meanwhile func()) (struck bool, err error) {
	hold, done := st.Inject(f), make(chan struct{})
	defer hold.Release()
	go func() {
		defer close(done)
		err = work()
	}()
	select {
	case <-hold.Reached():
	case <-done:
		hold.Release()
	}
	synctest.Wait()
	meanwhile()
	hold.Release()
	<-done
	return hold.Fired(), err
}

// WantGenerations checks the number of generations in a store.
func WantGenerations(t *testing.T, st store.Store, want int) {
	t.Helper()
	if n, _ := Usage(st, manifest.ExtGeneration); n != want {
		t.Fatalf("the store has %d generations, want %d", n, want)
	}
}

// Measure returns the requests of some work, and holds them to limits, of which
// zero is none.
func Measure(t *testing.T, st *fault.Store, what string, requests, roundTrips int, work func() error) fault.Stats {
	t.Helper()
	synctest.Wait() // for the hints of earlier commits
	st.ResetStats()
	st.SetLatency(Latency)
	defer st.SetLatency(0)
	Check(t, work())
	stats := st.Stats()
	t.Logf("%s: %v", what, stats)
	if n := stats.Count(fault.Any); requests > 0 && n > requests {
		t.Errorf("%s took %d requests, want at most %d", what, n, requests)
	}
	if roundTrips > 0 && stats.RoundTrips > roundTrips {
		t.Errorf("%s took %d round trips, want at most %d", what, stats.RoundTrips, roundTrips)
	}
	return stats
}

// WantHintAtHead checks that the version hint is of main's head.
func WantHintAtHead(t *testing.T, st store.Store) {
	t.Helper()
	want := fmt.Sprintf(`{"format":1,"version":%d}`, Must(MainChain(st).Head(ctx)).Version)
	if got := string(Must(st.Get(ctx, manifest.Main.Hint()))); got != want {
		t.Errorf("the hint is %s, want %s", got, want)
	}
}
