package textindex

import (
	"cmp"
	"context"
	"sort"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
)

// A Stored is an Index in its stored form. It is read in place, or else a few pages at a time.
type Stored struct {
	outline
	cache censusCache

	data []byte // all of it, unless it has pages

	pages *blob.Pages
	// guides are the first term of each stretch of the table, so that a lookup fetches one
	// stretch, and does not bisect them all at a request a step.
	guides      []string
	stretch     uint64
	keptLengths budget.Slot[lengths]
}

// Load opens a stored index in constant time. The data must be 8-aligned, and
// outlive the result. Only its outline is checked, so the caller verifies a
// checksum; damage within gives wrong scores, never a panic or a dead row.
func Load(name string, data []byte) (*Stored, error) {
	s := &Stored{data: data}
	r := &reader{Stored: s}
	if err := r.readOutline(name, uint64(len(data))); err != nil {
		return nil, err
	}
	if end := item[uint64](r, s.termStarts, s.entries); end != s.terms.n {
		return nil, errs.Corrupt(name, "the text index has %d bytes of terms, not %d", s.terms.n, end)
	}
	return s, nil
}

// Open reads a remote index through once, which checks it. It keeps about a thousandth of it
// in memory, and leaves the rest to the cache.
func Open(ctx context.Context, object *blob.Object) (*Stored, error) {
	s := &Stored{pages: blob.NewPages(object), stretch: uint64(sizes.Of(object.Pool()).TermStretch)}
	r := &reader{Stored: s, ctx: ctx}
	malformed := r.readOutline(object.Name, uint64(object.Size))
	if malformed == nil {
		r.readGuides()
	}
	if r.err == nil {
		r.err = s.pages.Check(ctx)
	}
	if err := cmp.Or(r.err, malformed); err != nil {
		return nil, err
	}
	return s, nil
}

// readGuides reads in the order of the file, as the first pass over its pages goes.
func (r *reader) readGuides() {
	var places [][]uint64
	for i := uint64(0); i < r.entries; i += r.stretch {
		places = append(places, items[uint64](r, r.termStarts, i, i+2))
	}
	for _, at := range places {
		r.guides = append(r.guides, string(items[byte](r, r.terms, at[0], at[1])))
	}
}

// Covered implements Index.
func (s *Stored) Covered() int { return s.docs.covered }

func (s *Stored) documents() documents { return s.docs }

func (s *Stored) censuses() *censusCache { return &s.cache }

func (s *Stored) remote() bool { return s.pages != nil }

func (s *Stored) lengths(ctx context.Context) (lengths, error) {
	read := func() (l lengths, size int, _ error) {
		r := reader{Stored: s, ctx: ctx}
		l.exact = items[uint32](&r, s.rowLengths, 0, s.rowLengths.n)
		if s.shortLengths.n > 0 {
			l.short = items[uint8](&r, s.shortLengths, 0, s.shortLengths.n)
		}
		return l, 4*len(l.exact) + len(l.short), r.err
	}
	if s.remote() {
		return s.keptLengths.Load(ctx, s.pages.Shelf, read)
	}
	l, _, err := read()
	return l, err
}

func (s *Stored) postings(ctx context.Context, term string) (l list, _ error) {
	r := reader{Stored: s, ctx: ctx}
	after, exact := r.find(term)
	if s.blockRows == 0 {
		if exact {
			l = r.arrays(after - 1)
		}
	} else if after > 0 {
		var room [64]byte
		g := r.glossary(after - 1)
		own := g.next(room[:0])
		for own != nil && string(own) < term {
			own = g.next(own)
		}
		if string(own) == term {
			l = r.packed(&g)
		}
	}
	return l, r.err
}

func (s *Stored) prefixed(ctx context.Context, prefix string, visit func(list)) error {
	r := reader{Stored: s, ctx: ctx}
	after, _ := r.find(prefix)
	// offer reports whether later terms may still have the prefix.
	offer := func(term []byte, read func() list) bool {
		has := strings.HasPrefix(string(term), prefix)
		if has {
			visit(read())
		}
		return has || string(term) < prefix
	}
	for i, more := max(after, 1)-1, true; i < s.entries && more && r.err == nil && ctx.Err() == nil; i++ {
		if s.blockRows == 0 {
			at := items[uint64](&r, s.termStarts, i, i+2)
			more = offer(items[byte](&r, s.terms, at[0], at[1]), func() list { return r.arrays(i) })
			continue
		}
		g := r.glossary(i)
		for term := g.next(nil); term != nil && more; term = g.next(term) {
			more = offer(term, func() list { return r.packed(&g) })
		}
	}
	return cmp.Or(r.err, ctx.Err())
}

// A reader reads a Stored for one call. After a failure it gives zeros, so that err
// need be checked only at the end.
type reader struct {
	*Stored
	ctx context.Context
	err error
}

// arrays returns the list of an entry of version 1.
func (r *reader) arrays(i uint64) (l list) {
	at := items[uint64](r, r.starts, i, i+2)
	l.positions, l.counts = items[uint32](r, r.positions, at[0], at[1]), items[uint16](r, r.counts, at[0], at[1])
	l.n, l.top = len(l.positions), impactsUpTo(item[uint16](r, r.maxCounts, i), item[uint32](r, r.minLengths, i))
	l.last = l.top
	return l
}

// glossary returns that of an entry of version 2.
func (r *reader) glossary(i uint64) glossary {
	at := items[uint64](r, r.starts, 2*i, 2*i+3)
	return glossary{rest: items[byte](r, r.groups, at[1], at[2]), end: at[0]}
}

func (r *reader) packed(g *glossary) list {
	return parseList(items[byte](r, r.groups, g.start, g.end), g.rows, r.blockRows)
}

// find returns how many entries of the table are not after a term, and whether the last is that term.
func (r *reader) find(term string) (uint64, bool) {
	first, end := uint64(0), r.entries
	if r.remote() {
		after := uint64(sort.Search(len(r.guides), func(i int) bool { return r.guides[i] > term }))
		first, end = (max(after, 1)-1)*r.stretch, min(after*r.stretch, end)
	}
	starts, n := items[uint64](r, r.termStarts, first, end+1), int(end-first)
	terms := items[byte](r, r.terms, starts[0], starts[n])
	at := func(i int) []byte {
		end := min(starts[i+1]-starts[0], uint64(len(terms)))
		return terms[min(starts[i]-starts[0], end):end]
	}
	i := sort.Search(n, func(i int) bool { return string(at(i)) > term })
	return first + uint64(i), i > 0 && string(at(i-1)) == term
}

type number interface {
	byte | uint16 | uint32 | uint64
}

// items returns [from, to) of a section, and stays within it whatever those are.
func items[T number](r *reader, s section, from, to uint64) []T {
	to = min(to, s.n)
	from = min(from, to)
	width := uint64(unsafe.Sizeof(T(0)))
	offset := s.offset + from*width
	if !r.remote() {
		return arrow.GetData[T](r.data[offset:][: (to-from)*width : (to-from)*width])
	}
	list := make([]T, to-from)
	if r.err == nil {
		r.err = r.pages.ReadAt(r.ctx, arrow.GetBytes(list), int64(offset))
	}
	return list
}

func item[T number](r *reader, s section, i uint64) T { return items[T](r, s, i, i+1)[0] }
