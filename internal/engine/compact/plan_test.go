package compact

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/types/schema"
)

const rowBytes, deleteBytes = 100, 40

// A simulation keeps the counts of a table that flushes and compactions would.
type simulation struct {
	Policy
	table           manifest.Table
	newest          map[int]*manifest.Generation // of each live key, as it was flushed
	mergedInto      map[*manifest.Generation]*manifest.Generation
	flushed, copied int64
	now             int64 // counts the flushes
}

func newSimulation(maxBytes int64) *simulation {
	return &simulation{
		Policy:     Policy{Sizes: sizes.Default(), MaxEntries: sizes.Default().MergeEntries, MaxBytes: maxBytes, IndexBytes: math.MaxInt64},
		table:      manifest.Table{Def: &schema.Table{}},
		newest:     map[int]*manifest.Generation{},
		mergedInto: map[*manifest.Generation]*manifest.Generation{},
	}
}

// flush writes n rows or deletes. Deletes expire ten flushes later.
func (s *simulation) flush(n int, next func() (key int, deletes bool)) {
	s.now++
	s.Expiry = s.now - 10
	g := &manifest.Generation{Info: genfile.Info{DeleteTime: s.now}}
	for range n {
		key, deletes := next()
		if old := s.newest[key]; old != nil {
			for s.mergedInto[old] != nil {
				old = s.mergedInto[old]
			}
			old.Replaced++
		}
		if deletes {
			delete(s.newest, key)
			g.Deletes++
		} else {
			s.newest[key] = g
			g.Rows++
		}
	}
	g.IDs = rowid.Range{First: s.table.Next.Rows, End: s.table.Next.Rows + uint64(g.Rows)}
	g.Bytes, g.DeleteBytes = int64(g.Rows*rowBytes), int64(g.Deletes*deleteBytes)
	s.table.Next.Rows, s.table.Generations = g.IDs.End, append(s.table.Generations, g)
	s.flushed += g.Bytes + g.DeleteBytes
}

func (s *simulation) merge(t *testing.T, r Run) {
	inputs, out := s.table.Generations[r.From:r.To], new(manifest.Generation)
	for _, g := range inputs {
		s.mergedInto[g], out.Rows = out, out.Rows+g.Rows-g.Dead()
		if g.DeleteTime > s.Expiry {
			out.Deletes, out.DeleteTime = out.Deletes+g.Deletes, g.DeleteTime
		}
	}
	out.IDs = rowid.Range{First: inputs[0].IDs.First, End: inputs[len(inputs)-1].IDs.End}
	out.Bytes, out.DeleteBytes = int64(out.Rows*rowBytes), int64(out.Deletes*deleteBytes)
	size := out.Bytes + out.DeleteBytes
	if s.copied += size; size > s.MaxBytes && len(inputs) > 1 {
		t.Fatalf("a compaction writes %d bytes, over the cap of %d", size, s.MaxBytes)
	}
	s.table.Generations = slices.Replace(s.table.Generations, r.From, r.To, []*manifest.Generation{out}[:min(size, 1)]...)
}

// compactAll compacts for as long as choose wants, which must not be for ever.
func (s *simulation) compactAll(t *testing.T, choose func(*manifest.Table) (Run, bool)) {
	for left := 2 * len(s.table.Generations); ; left-- {
		r, ok := choose(&s.table)
		if !ok {
			return
		}
		if left == 0 {
			t.Fatalf("compaction does not end: it still wants %v", r)
		}
		s.merge(t, r)
	}
}

// size returns the bytes that are stored, and those of them that are still needed.
func (s *simulation) size() (stored, needed int64) {
	for _, g := range s.table.Generations {
		if stored += g.Bytes + g.DeleteBytes; g.DeleteTime > s.Expiry {
			needed += int64(g.Deletes * deleteBytes)
		}
	}
	return stored, needed + int64(len(s.newest)*rowBytes)
}

// A row is copied once for each doubling of its generation, from the flush up to
// the cap or the whole table, and once for each row that dies.
func TestPolicyBounds(t *testing.T) {
	const memtable = 1000 // rows; the cap is four of those, as it is by default
	rng, counter := rand.New(rand.NewPCG(1, 1)), 0
	appends := func() (int, bool) { counter++; return counter, false }
	overwrites := func(keys int) func() (int, bool) { return func() (int, bool) { return rng.IntN(keys), false } }
	queue := func() (int, bool) { counter++; return counter/2 - counter%2*5000, counter%2 == 1 }
	for _, c := range []struct {
		name          string
		flushes, rows int
		maxBytes      int64
		next          func() (int, bool)
		copies        float64 // bytes compacted for each byte flushed
		generations   int
	}{
		{"tiny appends", 3000, 10, 256 << 20, appends, 12, 24},
		{"tiny overwrites", 3000, 10, 256 << 20, overwrites(5000), 10, 24},
		{"tiny flushes of one key", 500, 1, 256 << 20, overwrites(1), 1, 2},
		{"full appends", 150, memtable, 4 * memtable * rowBytes, appends, 1.1, 60},
		{"full overwrites", 200, memtable, 4 * memtable * rowBytes, overwrites(20 * memtable), 2, 30},
		{"a queue", 200, memtable, 4 * memtable * rowBytes, queue, 2, 30},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, most := newSimulation(c.maxBytes), 0
			for range c.flushes {
				s.flush(c.rows, c.next)
				s.compactAll(t, s.Next)
				most = max(most, len(s.table.Generations))
				if stored, needed := s.size(); stored > 2*needed {
					t.Fatalf("%d bytes are stored for %d", stored, needed)
				}
			}
			copies := float64(s.copied) / float64(s.flushed)
			if t.Logf("%.2f copies, at most %d generations", copies, most); copies > c.copies || most > c.generations {
				t.Errorf("want at most %.2f and %d", c.copies, c.generations)
			}

			s.compactAll(t, func(t *manifest.Table) (Run, bool) { return s.Whole(t, len(t.Generations)) })
			if stored, needed := s.size(); stored != needed || int64(len(s.table.Generations)) > 2*stored/c.maxBytes+1 {
				t.Errorf("a full compaction leaves %d generations and %d bytes for %d", len(s.table.Generations), stored, needed)
			}
		})
	}
}

func TestOutputFitsTheRowIDSpan(t *testing.T) {
	s, key := newSimulation(1<<30), 0
	for range 8 {
		s.flush(10, func() (int, bool) { key++; return key, false })
		s.table.Next.Rows += rowid.MaxSpan
	}
	_, next := s.Next(&s.table)
	if _, whole := s.Whole(&s.table, 8); next || whole {
		t.Errorf("generations that are too far apart are merged: by Next %v, by Whole %v", next, whole)
	}
}
