package textindex

import (
	"context"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/analysis"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/extsort"
)

// A Builder is an Index that grows. One goroutine may Add while others read.
type Builder struct {
	analyzer analysis.Analyzer
	sizes    *sizes.Table
	wanted   func(term string) bool // if set, no other term is kept

	// Slices only grow, but for tails, and a row is added whole under the lock. So a reader
	// that has copied a slice needs no lock to read it.
	mu           sync.RWMutex
	terms        map[string]*growing
	named        []namedTerm // the same, in the order in which they came
	rowLengths   []uint32
	shortLengths []uint8
	totals       totals
	size         int64

	// words spares most words their analysis. Only Add uses it.
	words                    map[string]forms
	wordBytes, mostWordBytes int64

	cache censusCache
}

type growing struct {
	draft
	slot      uint32 // its number among the terms of the row being added, if it is one of them
	minLength uint32 // this and maxCount are for version 1
	maxCount  uint16
	room      [14]byte // for the first rows, which for most terms are all
}

type namedTerm struct {
	head uint64
	term string
	*growing
}

// forms are the terms of a word, as analysis.Forms has them. Any may be nil.
type forms struct{ term, bare, whole *growing }

// The overheads estimate what a term or a word takes in a map, and a term also when it is sorted.
const (
	termOverhead = 48 + int64(unsafe.Sizeof(growing{})+unsafe.Sizeof(namedTerm{}))
	wordOverhead = 80
)

// NewBuilder returns an empty index of a string or large_string column. Without a language, it
// is stored in version 1.
func NewBuilder(language string, table *sizes.Table) *Builder {
	return &Builder{analyzer: analysis.For(language), sizes: table, terms: map[string]*growing{}, words: map[string]forms{}}
}

// Add gives rows [from, to) of a the next positions. It does not keep a.
func (b *Builder) Add(a arrow.Array, from, to int) {
	p := b.poster()
	for row := from; row < to; row++ {
		p.add(a, row)
	}
}

// A poster adds rows to a Builder. It first chains the places of each term of a row.
type poster struct {
	*Builder
	packer
	length uint32
	found  []chain
	links  []link
	places []uint32
}

type chain struct {
	*growing
	first, last uint32 // among the links
}

type link struct{ place, next uint32 }

func (b *Builder) poster() *poster {
	return &poster{Builder: b, packer: packer{blockRows: b.sizes.PostingBlock}}
}

// add gives a row the next position, and reports whether it has any term.
func (p *poster) add(a arrow.Array, row int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.length, p.found, p.links = nullLength, p.found[:0], p.links[:0]
	if !a.IsNull(row) {
		p.length = 0
		p.analyzer.Words(a.(stringArray).Value(row), p.addWord)
	}
	for _, c := range p.found {
		p.places = append(p.places[:0], p.links[c.first].place)
		for at := c.first; at != c.last; {
			at = p.links[at].next
			p.places = append(p.places, p.links[at].place)
		}
		before := c.size()
		p.packer.add(&c.draft, uint32(len(p.rowLengths)), p.length, p.places)
		p.size += int64(c.size() - before)
		c.minLength, c.maxCount = min(c.minLength, p.length), max(c.maxCount, uint16(min(len(p.places), maxCount)))
	}
	p.rowLengths, p.shortLengths = append(p.rowLengths, p.length), append(p.shortLengths, shorten(p.length))
	p.totals.add(p.length, 1)
	return len(p.found) > 0
}

func (p *poster) addWord(w analysis.Word) {
	p.length++
	if p.analyzer.Plain() {
		p.post(p.term(w.Text), w.Place)
		return
	}
	f, ok := p.words[w.Text]
	if !ok {
		f = p.learn(w.Text)
	}
	p.post(f.term, w.Place)
	if f.bare != nil {
		p.post(f.bare, w.Place)
	}
	if f.whole != nil && !p.has(f.whole) {
		p.post(f.whole, 0) // no search asks where, or how often
	}
}

func (p *poster) has(g *growing) bool {
	return int(g.slot) < len(p.found) && p.found[g.slot].growing == g
}

func (p *poster) post(g *growing, place uint32) {
	if g == nil {
		return
	}
	at := uint32(len(p.links))
	p.links = append(p.links, link{place: place})
	if p.has(g) {
		c := &p.found[g.slot]
		p.links[c.last].next, c.last = at, at
	} else {
		g.slot, p.found = uint32(len(p.found)), append(p.found, chain{g, at, at})
	}
}

// learn analyses a word, and remembers it for a while.
func (b *Builder) learn(word string) forms {
	all := b.analyzer.Forms(word)
	f := forms{term: b.term(all.Term)}
	if all.Bare != "" {
		f.bare = b.term(all.Bare)
	}
	if all.Whole != "" {
		f.whole = b.term(wholeMark + all.Whole)
	}
	if b.wordBytes > b.sizes.WordBytes {
		clear(b.words)
		b.wordBytes = 0
	}
	b.words[strings.Clone(word)] = f
	b.wordBytes += wordOverhead + int64(len(word))
	b.mostWordBytes = max(b.mostWordBytes, b.wordBytes)
	return f
}

// term returns the list of a term, or nil if it is not wanted.
func (b *Builder) term(term string) *growing {
	g := b.terms[term]
	if g == nil && (b.wanted == nil || b.wanted(term)) {
		g, term = &growing{minLength: nullLength}, strings.Clone(term)
		g.tail, b.terms[term] = g.room[:0], g
		b.named = append(b.named, namedTerm{extsort.Head([]byte(term)), term, g})
		b.size += termOverhead + int64(len(term))
	}
	return g
}

// Covered implements Index.
func (b *Builder) Covered() int { return b.documents().covered }

// Size estimates the bytes held on the heap.
func (b *Builder) Size() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.size + b.mostWordBytes + 5*int64(cap(b.rowLengths)) + int64(cap(b.named))*int64(unsafe.Sizeof(namedTerm{}))
}

func (b *Builder) documents() documents {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return documents{len(b.rowLengths), b.totals}
}

func (b *Builder) lengths(context.Context) (lengths, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return lengths{b.rowLengths, b.shortLengths}, nil
}

func (b *Builder) postings(_ context.Context, term string) (l list, _ error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if g := b.terms[term]; g != nil {
		l = g.list(b.sizes.PostingBlock)
		l.tail = slices.Clone(l.tail)
	}
	return l, nil
}

func (b *Builder) prefixed(ctx context.Context, prefix string, visit func(list)) error {
	b.mu.RLock()
	named := b.named
	b.mu.RUnlock()
	var tail []byte
	head, spare := extsort.Head([]byte(prefix)), 8*max(8-len(prefix), 0)
	for _, t := range named {
		if (t.head^head)>>spare != 0 || !strings.HasPrefix(t.term, prefix) {
			continue
		}
		b.mu.RLock()
		l := t.list(b.sizes.PostingBlock)
		tail = append(tail[:0], l.tail...)
		b.mu.RUnlock()
		l.tail = tail
		visit(l)
	}
	return ctx.Err()
}

func (b *Builder) censuses() *censusCache { return &b.cache }

func (b *Builder) remote() bool { return false }
