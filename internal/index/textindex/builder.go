package textindex

import (
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// A Builder is an Index that grows. One goroutine may Add while others read.
type Builder struct {
	// Slices only grow, and a row is added whole under the lock. So a reader
	// that has copied a slice needs no lock to read it.
	mu    sync.RWMutex
	terms map[string]*postings
	docs  documents
	size  int64

	cache censusCache
}

// termOverhead estimates what a term takes in the map and its postings.
const termOverhead = 48 + int64(unsafe.Sizeof(postings{}))

// NewBuilder returns an empty index of a string or large_string column.
func NewBuilder(arrow.DataType) *Builder { return &Builder{terms: map[string]*postings{}} }

// Add gives rows [from, to) of a the next positions. It does not keep a.
func (b *Builder) Add(a arrow.Array, from, to int) {
	texts := a.(interface{ Value(int) string })
	var folded []byte
	var found []*postings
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
		b.docs.lengths = append(b.docs.lengths, length)
		b.docs.add(length, 1)
		b.mu.Unlock()
	}
}

// addText posts the terms of the next row. It appends their postings to found.
func (b *Builder) addText(folded []byte, found []*postings) (uint32, []*postings) {
	position, length := uint32(len(b.docs.lengths)), uint32(0)
	eachTerm(folded, func(term []byte) {
		length++
		p := b.terms[string(term)]
		if p == nil {
			p = &postings{minLength: math.MaxUint32}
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
func (b *Builder) Covered() int { return len(b.documents().lengths) }

// Size estimates the bytes held on the heap.
func (b *Builder) Size() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.size + 4*int64(cap(b.docs.lengths))
}

func (b *Builder) documents() documents {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.docs
}

func (b *Builder) postings(term string) postings {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if p := b.terms[term]; p != nil {
		return *p
	}
	return postings{}
}

func (b *Builder) censuses() *censusCache { return &b.cache }

// WriteTo writes the positions covered so far in the form that Load reads.
func (b *Builder) WriteTo(w io.Writer) (int64, error) {
	b.mu.RLock()
	docs, entries := b.docs, make([]entry, 0, len(b.terms))
	for term, p := range b.terms {
		entries = append(entries, entry{term, *p})
	}
	b.mu.RUnlock()
	slices.SortFunc(entries, func(x, y entry) int { return strings.Compare(x.term, y.term) })
	return write(w, docs, entries)
}
