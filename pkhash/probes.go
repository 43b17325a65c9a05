package pkhash

import (
	"bytes"
	"encoding/binary"
	"math"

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

	least, greatest []byte   // set by Sort
	heads           []uint64 // of each open key, once Between has needed them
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

// Between returns new probes, sorted, for all the keys from least to greatest and perhaps a few more, and the
// number that each has in p. An empty greatest is no bound. Where keys rise with time each source
// has a narrow range of them, and this costs a probe far less than a look in its index.
func (p *Probes) Between(least, greatest []byte) (some *Probes, origins []uint32) {
	p.Sort()
	shared := 0
	for shared < min(len(p.least), len(p.greatest)) && p.least[shared] == p.greatest[shared] {
		shared++
	}
	// A head is the first bytes in which the keys can differ. It never falls as they rise.
	head := func(key []byte) uint64 {
		var word [8]byte
		copy(word[:], key[shared:])
		return binary.BigEndian.Uint64(word[:])
	}
	some = &Probes{keys: p.keys, least: p.least, greatest: p.greatest}
	if bytes.Compare(least, p.greatest) > 0 || len(greatest) > 0 && bytes.Compare(greatest, p.least) < 0 {
		return some, nil
	}
	low, high := uint64(0), uint64(math.MaxUint64)
	if bytes.Compare(least, p.least) > 0 {
		low = head(least)
	}
	if len(greatest) > 0 && bytes.Compare(greatest, p.greatest) < 0 {
		high = head(greatest)
	}
	if p.heads == nil {
		p.heads = make([]uint64, len(p.open))
		for j := range p.open {
			gate.Pace(j)
			p.heads[j] = head(p.Key(j))
		}
	}
	n := 0
	for _, h := range p.heads {
		if h-low <= high-low {
			n++
		}
	}
	some.open, origins = make([]uint64, 0, n), make([]uint32, 0, n)
	for j := 0; len(origins) < n; j++ {
		if p.heads[j]-low <= high-low {
			some.open, origins = append(some.open, p.open[j]), append(origins, uint32(j))
		}
	}
	return some, origins
}

// Found marks probe j as having met a write. Calls come in ascending order of j.
func (p *Probes) Found(j int, ref Ref) { p.hits = append(p.hits, hit{uint32(j), ref}) }

// Take removes the marked probes. It calls fn with each one's number among the keys, and
// the write that it met. After an error the probes are of no more use.
func (p *Probes) Take(fn func(key int, ref Ref) error) error {
	next := 0
	for i, h := range p.hits {
		gate.Pace(i)
		if int(h.probe) < next {
			continue // only a damaged index has a key twice
		}
		if err := fn(int(uint32(p.open[h.probe])), h.ref); err != nil {
			return err
		}
		next = int(h.probe) + 1
	}
	p.open, p.heads, p.hits = without(p.open, p.hits), without(p.heads, p.hits), p.hits[:0]
	return nil
}

// without takes from a list, unless it is nil, the element of each hit.
func without(list []uint64, hits []hit) []uint64 {
	if list == nil || len(hits) == 0 {
		return list
	}
	kept, next := 0, 0
	for _, h := range hits {
		if int(h.probe) >= next {
			kept += copy(list[kept:], list[next:h.probe])
			next = int(h.probe) + 1
		}
	}
	return list[:kept+copy(list[kept:], list[next:])]
}
