package pkhash

import (
	"bytes"

	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/radix"
	"github.com/freshet-db/freshet/internal/base/sizes"
)

// Probes are some of a list of keys, on their way down a table's sources. Each source
// marks those that it has, and the rest go on to the next. They serve one goroutine.
type Probes struct {
	keys *Keys
	open []uint64 // hash<<32 | number in keys, so that they sort by hash
	hits []hit    // ascending

	least, greatest []byte // set by Sort
}

type hit struct {
	probe uint32
	ref   Ref
}

// NewProbes returns no probes yet, with room for n. The keys must not change meanwhile.
func NewProbes(keys *Keys, n int) *Probes {
	return &Probes{keys: keys, open: make([]uint64, 0, n)}
}

// Add adds a probe for key i. It comes before any other call.
func (p *Probes) Add(i int) { p.open = append(p.open, uint64(p.keys.Hash(i))<<32|uint64(i)) }

// Len returns the number of probes that are left.
func (p *Probes) Len() int { return len(p.open) }

// Key returns the key of probe j.
func (p *Probes) Key(j int) []byte { return p.keys.Key(int(uint32(p.open[j]))) }

// Hash returns the hash of probe j.
func (p *Probes) Hash(j int) uint32 { return uint32(p.open[j] >> 32) }

// Sort puts the probes in the order of their hashes, in which a stored key index is read
// from front to back, and returns bounds of their keys. Only the first call does any work.
func (p *Probes) Sort() (least, greatest []byte) {
	if p.least != nil || len(p.open) == 0 {
		return p.least, p.greatest
	}
	p.least, p.greatest = p.Key(0), p.Key(0)
	for j := range p.open {
		gate.Pace(j)
		if key := p.Key(j); bytes.Compare(key, p.least) < 0 {
			p.least = key
		} else if bytes.Compare(key, p.greatest) > 0 {
			p.greatest = key
		}
	}
	radix.SortByHash(p.open, sizes.Default().RadixKeys)
	return p.least, p.greatest
}

// Found marks probe j as having met a write. Calls come in ascending order of j.
func (p *Probes) Found(j int, ref Ref) { p.hits = append(p.hits, hit{uint32(j), ref}) }

// Take removes the marked probes. It calls fn with each one's number among the keys, and
// the write that it met. After an error the probes are of no more use.
func (p *Probes) Take(fn func(key int, ref Ref) error) error {
	kept, next := 0, 0
	for i, h := range p.hits {
		gate.Pace(i)
		if int(h.probe) < next {
			continue // only a damaged index has a key twice
		}
		if err := fn(int(uint32(p.open[h.probe])), h.ref); err != nil {
			return err
		}
		kept += copy(p.open[kept:], p.open[next:h.probe])
		next = int(h.probe) + 1
	}
	if next > 0 {
		p.open, p.hits = p.open[:kept+copy(p.open[kept:], p.open[next:])], p.hits[:0]
	}
	return nil
}
