package partition

import (
	"context"
	"math"
	"math/bits"
	"slices"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/base/mask"
)

// A Source is the codes of one source, and which of its rows are wanted.
type Source struct {
	ID    int // is given back in its candidates
	Codes *Codes
	Allow *mask.Mask
	Limit int // only positions below this are wanted; at most Covered and Allow.Len
}

// A Request describes a search of sources that share a codebook.
type Request struct {
	Vector  []float32
	Sources []Source
	K, Ef   int // 1 ≤ K ≤ Ef
}

// A Candidate is a row that may be among the K nearest. Distances are squared
// Euclidean ones, or under Dot negated products.
type Candidate struct {
	Source   int32
	Position uint32
	Estimate float32
	Least    float32 // that its distance is likely to be
}

// A Searcher is the working memory of one search at a time.
type Searcher struct {
	probe
	z        float32
	segments []*segment
	owners   []owner // of each segment
	// seen has a bit for each position of each source, since a row may be met twice.
	seen   []uint64
	marked []int // its words that are not zero

	queue     []kernel.Block // those before head are done
	head      int
	visits    []visit // a block's Tag is its index here, and its segment's
	estimates [batch]kernel.Estimates

	scanned  progress
	lastFind progress // when a row last joined best
	best     pool     // of the least distances of Ef eligible rows
	sure     pool     // of the most that K are likely to be at: no hit lies beyond
	found    []Candidate
}

type owner struct {
	*Source
	first int // of its bits in seen
}

// A visit is to one partition.
type visit struct {
	slack  float32
	anchor int32
}

type progress struct{ rows, partitions int }

// segmentBits is how many bits of a Tag number the segment.
const segmentBits = bits.UintSize * 3 / 8

// batch is the most blocks that are estimated under one limit.
const batch = 32

// Search returns the candidates, in no order and valid until the next, and how many
// rows it estimated. It finds at least K, if so many are eligible and coded.
//
// It takes the partitions nearest first, each in all the sources, and stops when
// they have long added nothing to the Ef rows that seem nearest. So a query that
// is hard, or whose neighbours a filter removes, goes further by itself.
func (s *Searcher) Search(ctx context.Context, r *Request) (_ []Candidate, rows int, err error) {
	defer s.forget()
	s.start(r)
	next, size := 0, 2
	for !s.enough(r.Ef) {
		for ; s.waiting() < size+kernel.Ahead && next < s.book.partitions(); next++ {
			if err := s.enqueue(ctx, next); err != nil {
				return nil, 0, err
			}
		}
		if s.waiting() == 0 {
			break
		}
		s.scan(min(size, s.waiting()))
		size = min(2*size, batch)
	}

	kept, reach := s.found[:0], s.sure.reach()
	for _, c := range s.found {
		if c.Least <= reach {
			c.Estimate, c.Least = (c.Estimate-s.zero)/s.unit, (c.Least-s.zero)/s.unit
			kept = append(kept, c)
		}
	}
	return kept, s.scanned.rows, nil
}

func (s *Searcher) start(r *Request) {
	positions := 0
	for i := range r.Sources {
		src := &r.Sources[i]
		for _, seg := range src.Codes.view.Load().segments {
			s.segments, s.owners = append(s.segments, seg), append(s.owners, owner{src, positions})
		}
		positions += src.Limit
	}
	s.seen = sized(s.seen, positions/64+1)
	s.aim(r.Sources[0].Codes.book, r.Vector)
	s.best.reset(r.Ef)
	s.sure.reset(r.K)
	s.scanned, s.lastFind = progress{}, progress{}
	// A row is missed if its estimate is more than z deviations too high. That should
	// be about as rare as that it lies in a partition which is not scanned.
	s.z = 1 + 0.4*float32(math.Log2(float64(r.Ef)/float64(r.K)))
}

// forget drops what would keep a source alive.
func (s *Searcher) forget() {
	for _, word := range s.marked {
		s.seen[word] = 0
	}
	s.marked = s.marked[:0]
	clear(s.segments)
	clear(s.owners)
	clear(s.queue)
	s.queue, s.head, s.visits = s.queue[:0], 0, s.visits[:0]
	s.segments, s.owners, s.found, s.book = s.segments[:0], s.owners[:0], s.found[:0], nil
}

// enough reports whether the last sixth of the way, and some more for each of Ef, has
// added nothing to the best. That must hold in partitions as well as in rows: data
// that has drifted crowds into a few.
func (s *Searcher) enough(ef int) bool {
	now, last := s.scanned, s.lastFind
	return s.best.full() && now.rows >= last.rows+last.rows/5+25*ef && now.partitions > last.partitions+last.partitions/5+ef/8
}

func (s *Searcher) waiting() int { return len(s.queue) - s.head }

// enqueue adds the blocks of the partition of a rank.
func (s *Searcher) enqueue(ctx context.Context, rank int) error {
	if s.head > 8*batch {
		s.queue, s.head = slices.Delete(s.queue, 0, s.head), 0
	}
	p := s.nearest(rank + 1)[rank]
	base, shift, slack := s.terms(p, s.z)
	s.visits = append(s.visits, visit{slack, s.anchor(p)})
	for i, seg := range s.segments {
		rows := seg.rows(int(p))
		if rows == 0 {
			continue
		}
		run := seg.run(int(p))
		if run == nil {
			// Each fetch is a round trip, so take what the search may well come to.
			if err := fetch(ctx, s.segments, s.nearest(2*rank + s.book.partitions()/64 + 1)[rank:]); err != nil {
				return err
			}
			run = seg.run(int(p))
		}
		first := len(s.queue)
		n := first + (rows+kernel.BlockRows-1)/kernel.BlockRows
		s.queue = slices.Grow(s.queue, n-first)[:n]
		for j := range s.queue[first:] {
			b := &s.queue[first+j]
			b.Data, b.Rows = run[j*kernel.BlockRows*seg.stride:], min(rows-j*kernel.BlockRows, kernel.BlockRows)
			b.Tag, b.Base, b.Shift = rank<<segmentBits|i, base, shift
		}
	}
	return nil
}

// scan estimates the rows of the next n blocks, or as many as share their tables.
func (s *Searcher) scan(n int) {
	blocks, limit := s.queue[s.head:], max(s.best.reach(), s.sure.reach())
	anchor := s.visits[blocks[0].Tag>>segmentBits].anchor
	for i := range blocks[:n] {
		if s.visits[blocks[i].Tag>>segmentBits].anchor != anchor {
			n = i
			break
		}
	}
	kernel.Estimate(s.estimates[:n], s.tables(anchor), blocks, limit)
	for i := range n {
		s.scanned = progress{s.scanned.rows + blocks[i].Rows, blocks[i].Tag >> segmentBits}
		if s.estimates[i].Within != 0 {
			s.consider(&blocks[i], &s.estimates[i])
		}
	}
	s.head += n
}

// consider takes what it can use of the rows of a block that are within the limit.
func (s *Searcher) consider(b *kernel.Block, e *kernel.Estimates) {
	source, slack := s.owners[b.Tag&(1<<segmentBits-1)], s.visits[b.Tag>>segmentBits].slack
	for within := e.Within; within != 0; within &= within - 1 {
		row := bits.TrailingZeros32(within) % kernel.BlockRows
		position := b.Own(row)
		if int(position) >= source.Limit || !source.Allow.Has(position) {
			continue
		}
		word, bit := (source.first+int(position))>>6, uint64(1)<<((source.first+int(position))&63)
		if s.seen[word]&bit != 0 {
			continue
		}
		s.seen[word], s.marked = s.seen[word]|bit, append(s.marked, word)
		least, margin := e.Values[row], slack-b.Shift*b.Scale(row)
		if s.best.offer(least) {
			s.lastFind = s.scanned
		}
		if least <= s.sure.reach() {
			s.sure.offer(least + 2*margin)
			s.found = append(s.found, Candidate{int32(source.ID), position, least + margin, least})
		}
	}
}

// A pool keeps the least of the values that it is offered. It is not a topk.Best because
// it needs no ids, and so sinks without a branch: BenchmarkPool has it 1.4 times as fast.
type pool struct {
	values []float32 // a heap with the greatest first; infinite until it is full
}

func (p *pool) reset(n int) {
	p.values = sized(p.values, n)
	fill(p.values, infinity)
}

func (p *pool) full() bool { return p.values[0] < infinity }

// reach returns what a value must be below to be kept.
func (p *pool) reach() float32 { return p.values[0] }

func (p *pool) offer(v float32) (kept bool) {
	if kept = v < p.values[0]; kept {
		p.sink(v)
	}
	return kept
}

// sink puts v in place of the greatest.
func (p *pool) sink(v float32) {
	heap, i := p.values, 0
	for child := 1; child < len(heap); i, child = child, 2*child+1 {
		var right int // spelt so that it takes no branch
		if heap[child] < heap[min(child+1, len(heap)-1)] {
			right = 1
		}
		if child += right; heap[child] <= v {
			break
		}
		heap[i] = heap[child]
	}
	heap[i] = v
}
