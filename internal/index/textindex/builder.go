package textindex

import (
	"context"
	"math"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// A Builder is an Index that grows. One goroutine may Add while others read.
type Builder struct {
	// Slices only grow, and a row is added whole under the lock. So a reader
	// that has copied a slice needs no lock to read it.
	mu         sync.RWMutex
	terms      map[string]*growing
	rowLengths []uint32
	totals     totals
	size       int64

	cache censusCache
}

// growing is postings with room for the first, which for most terms is the only one.
type growing struct {
	postings
	position [1]uint32
	count    [1]uint16
}

// termOverhead estimates what a term takes in the map, in its postings, and when they are sorted.
const termOverhead = 48 + int64(unsafe.Sizeof(growing{})+unsafe.Sizeof(namedPostings{}))

// NewBuilder returns an empty index of a string or large_string column.
func NewBuilder(arrow.DataType) *Builder { return &Builder{terms: map[string]*growing{}} }

// Add gives rows [from, to) of a the next positions. It does not keep a.
func (b *Builder) Add(a arrow.Array, from, to int) {
	texts := a.(stringArray)
	var folded []byte
	var found []*growing
	for row := from; row < to; row++ {
		null := a.IsNull(row)
		if !null {
			folded = fold(folded[:0], texts.Value(row))
		}
		b.mu.Lock()
		length := uint32(nullLength)
		if !null {
			length, found = b.addText(folded, found[:0])
		}
		b.rowLengths = append(b.rowLengths, length)
		b.totals.add(length, 1)
		b.mu.Unlock()
	}
}

// addText posts the terms of the next row. It appends their postings to found.
func (b *Builder) addText(folded []byte, found []*growing) (uint32, []*growing) {
	position, length := uint32(len(b.rowLengths)), uint32(0)
	eachTerm(folded, func(term []byte) {
		length++
		p := b.terms[string(term)]
		if p == nil {
			p = new(growing)
			p.positions, p.counts, p.minLength = p.position[:0], p.count[:0], math.MaxUint32
			b.terms[string(term)] = p
			b.size += termOverhead + int64(len(term))
		}
		if last := len(p.positions) - 1; last < 0 || p.positions[last] != position {
			b.size -= p.size()
			p.positions, p.counts = append(p.positions, position), append(p.counts, 1)
			b.size += p.size()
			found = append(found, p)
		} else if p.counts[last] < math.MaxUint16 {
			p.counts[last]++
		}
	})
	for _, p := range found {
		p.maxCount, p.minLength = max(p.maxCount, p.counts[len(p.counts)-1]), min(p.minLength, length)
	}
	return length, found
}

func (p *postings) size() int64 { return int64(4*cap(p.positions) + 2*cap(p.counts)) }

// Covered implements Index.
func (b *Builder) Covered() int { return b.documents().covered }

// Size estimates the bytes held on the heap.
func (b *Builder) Size() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.size + 4*int64(cap(b.rowLengths))
}

func (b *Builder) documents() documents {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return documents{len(b.rowLengths), b.totals}
}

func (b *Builder) lengths(context.Context) ([]uint32, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.rowLengths, nil
}

func (b *Builder) postings(_ context.Context, term string) (postings, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if p := b.terms[term]; p != nil {
		return p.postings, nil
	}
	return postings{}, nil
}

func (b *Builder) censuses() *censusCache { return &b.cache }

func (b *Builder) remote() bool { return false }
