package freshettest_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

var servedHistories = flag.Int("served", 0, "make TestThroughServer a whole check, with this many histories for each variant")

// overTheWire labels the calls that a server must have answered.
var overTheWire = []string{
	"ingest", "ingest of several batches", "ingest that replaces", "ingest that empties", "ingest that creates",
	"delete by key", "delete by filter", "flush", "compact", "alter", "list of tables",
	"get", "scan", "sort", "count", "aggregate", "vector search", "text search", "phrase search", "hybrid search",
	"read at a tag", "read at a version", "read of a follower",
}

func TestThroughServer(t *testing.T) {
	for i, v := range []struct {
		name string
		freshettest.Options
		buffered bool
		skip     []lsmtest.Capability
	}{
		{name: "disk", skip: []lsmtest.Capability{lsmtest.Expiry}},
		// A write whose sync has failed is visible, yet may be lost. The kit allows that only if it knows of the buffer.
		{name: "disk-buffered", buffered: true, skip: []lsmtest.Capability{lsmtest.Expiry, lsmtest.Faults}},
		{name: "objects-background", Options: freshettest.Options{ObjectStore: true, Background: true, Tiny: true, NoRetention: true}},
	} {
		t.Run(v.name, func(t *testing.T) {
			t.Parallel()
			calls, absent := map[string]int{}, slices.Concat(freshettest.Unserved, v.skip)
			factory := freshettest.ServedFactory(v.Options, v.buffered, calls)
			offered := slices.DeleteFunc(lsmtest.KnownCapabilities(), func(c lsmtest.Capability) bool { return slices.Contains(absent, c) })

			lsmtest.Replay(t, factory, os.DirFS("testdata/served"))
			if n := *servedHistories; n > 0 {
				lsmtest.Run(t, factory, lsmtest.Config{Seed: uint64(n + i), Histories: n, Require: offered, Skip: v.skip})
			} else {
				playFew(t, factory, uint64(i+1), offered)
			}
			t.Log(calls)
			for _, label := range overTheWire {
				if calls[label] == 0 {
					t.Errorf("no server answered a call labelled %q", label)
				}
			}
		})
	}
	t.Run("concurrent", func(t *testing.T) {
		t.Parallel()
		_, err := lsmtest.Check(t.Context(), freshettest.ServedFactory(freshettest.Options{}, true, map[string]int{}), lsmtest.Config{
			Histories: -1, Sweeps: -1, SkipScenarios: true, Require: []lsmtest.Capability{lsmtest.Concurrent},
		})
		must(t, err)
	})
	t.Run("split-result", func(t *testing.T) {
		t.Parallel()
		script, err := lsmtest.Parse(`lsmtest 2
			table t (id int64, s string) key (id)
			put t for 1..45 {id=i s="` + strings.Repeat("x", 64<<10) + `"}
			flush
			scan t`)
		must(t, err)
		must(t, lsmtest.Play(t.Context(), freshettest.ServedFactory(freshettest.Options{}, false, map[string]int{}), script))
	})
}

// playFew does without the histories that every check has, which take seconds through a server.
func playFew(t *testing.T, factory lsmtest.Factory, variant uint64, offered []lsmtest.Capability) {
	histories := uint64(20)
	if underRaceDetector() {
		histories = 5
	}
	for n := range histories {
		must(t, lsmtest.Play(t.Context(), factory, lsmtest.Generate(variant<<32|n, offered...)))
	}
}
