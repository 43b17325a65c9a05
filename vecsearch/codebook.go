package vecsearch

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/partition"
	"github.com/freshet-db/freshet/scan"
)

// A Codebook cuts the space of a column's vectors into partitions. Indexes that
// share one are searched as if they were one, however many they are. It is immutable.
// It comes from [Sample.Train] or [LoadCodebook]; the zero value is not one.
type Codebook struct {
	book   *partition.Codebook
	metric Metric
}

// Training says how to make a [Codebook].
type Training struct {
	Column int
	Metric Metric
	Dim    int // at most 16,384

	// Memory bounds the bytes of the sample. Zero means 128 MiB.
	Memory int64
	// Workers is the most goroutines to work at once. Zero means one.
	Workers int
}

// A Sample is a copy of some live rows, so sources need not outlast a training.
type Sample struct {
	sample *partition.Sample
	metric Metric
}

// NewSample draws from the live vectors of some sources, each with the same chance.
func NewSample(ctx context.Context, sources []scan.Source, t Training) (_ *Sample, err error) {
	defer parallel.Guard().End(&err)
	if t.Metric > Dot || t.Dim < 1 || t.Dim > partition.MaxDim {
		return nil, errs.Invalid("a codebook takes l2, cosine or dot, and 1 to %d dimensions, not %v and %d", partition.MaxDim, t.Metric, t.Dim)
	}
	if t.Column < 0 || t.Memory < 0 || t.Workers < 0 {
		return nil, errs.Invalid("Column is %d, Memory %d and Workers %d; none may be negative", t.Column, t.Memory, t.Workers)
	}
	plan := partition.Plan{Dim: t.Dim, Dot: t.Metric == Dot, Memory: cmp.Or(t.Memory, 128<<20), Workers: t.Workers}
	plan.Tiny = len(sources) > 0 && sizes.Of(sources[0]).AlwaysWalk
	err = eachLive(ctx, sources, t, true, func(_ *reader, rows []uint32) error {
		plan.Rows += len(rows)
		return nil
	})
	if err != nil {
		return nil, err
	}

	s, left := partition.NewSample(plan), plan.Rows
	random, buf := rand.New(rand.NewPCG(uint64(plan.Rows), 0)), make([]float32, t.Dim)
	err = eachLive(ctx, sources, t, false, func(r *reader, rows []uint32) error {
		for _, row := range rows {
			if left--; random.IntN(left+1) >= s.Room() {
				continue
			}
			if v, _ := t.Metric.forIndex(buf, r.row(int(row), buf)); v != nil {
				s.Add(v)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Sample{s, t.Metric}, nil
}

// eachLive calls fn for each block, with its live rows that are not NULL. With
// countOnly it may leave a block unread.
func eachLive(ctx context.Context, sources []scan.Source, t Training, countOnly bool, fn func(r *reader, rows []uint32) error) error {
	var mem scratch
	for _, src := range sources {
		live, err := src.Live(ctx)
		if err != nil {
			return err
		}
		r := newReader(src, t.Column, t.Dim)
		for block := 0; block+1 < len(r.bounds); block++ {
			from, to := r.bounds[block], r.bounds[block+1]
			if stats := src.Stats(block, t.Column); countOnly && stats != nil && stats.Nulls == 0 {
				mem.at = live.AppendLive(mem.at[:0], from, to)
			} else if err := mem.pick(ctx, &r, live, piece{from: from, to: to}); err != nil {
				return err
			}
			if err := cmp.Or(ctx.Err(), fn(&r, mem.at)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Size returns the bytes that the sample holds.
func (s *Sample) Size() int64 {
	if s.sample == nil {
		return 0
	}
	return int64(s.sample.Size())
}

// Train returns the codebook, and uses the sample up, even if it fails.
func (s *Sample) Train(ctx context.Context) (*Codebook, error) {
	sample := s.sample
	s.sample = nil
	if sample == nil {
		return nil, errs.Invalid("the sample is used up, or is not from NewSample")
	}
	book, err := sample.Train(ctx)
	if err != nil {
		return nil, err
	}
	return &Codebook{book, s.metric}, nil
}

// Size returns about the bytes that the codebook holds.
func (c *Codebook) Size() int64 {
	if c.book == nil {
		return 0
	}
	return int64(c.book.Size())
}

var errNoCodebook = errs.Invalid("the codebook is not from Sample.Train or LoadCodebook")

// Coarse returns a codebook like c with a few large partitions. Its codes are made
// several times faster, and searched several times more slowly.
func (c *Codebook) Coarse(ctx context.Context) (*Codebook, error) {
	if c.book == nil {
		return nil, errNoCodebook
	}
	book, err := c.book.Coarse(ctx)
	if err != nil {
		return nil, err
	}
	return &Codebook{book, c.metric}, nil
}

// Partitions returns the number of partitions.
func (c *Codebook) Partitions() int {
	if c.book == nil {
		return 0
	}
	return int(c.book.Centres)
}

// Outdated reports whether a new codebook would pay: because the live rows that
// the parts' indexes hold under c have grown or shrunk severalfold since its
// training, or have drifted into few of its partitions.
func (c *Codebook) Outdated(ctx context.Context, parts []Part) (_ bool, err error) {
	defer parallel.Guard().End(&err)
	if c.book == nil {
		return false, errNoCodebook
	}
	census := c.book.NewCensus()
	for _, p := range parts {
		if p.Index == nil || p.Index.cfg.Codebook != c {
			continue
		}
		live, err := p.Source.Live(ctx)
		if err != nil {
			return false, err
		}
		census.Add(p.Index.codes, live)
	}
	return census.Outgrown() || census.Drifted(), nil
}

// WriteTo stores the codebook for LoadCodebook. It adds no checksum.
func (c *Codebook) WriteTo(w io.Writer) (int64, error) {
	if c.book == nil {
		return 0, errNoCodebook
	}
	h := header{Magic: codebookMagic, Version: codesVersion, Shape: shape{Dim: uint32(c.book.Dim()), Metric: c.metric}}
	return h.write(w, c.book)
}

// LoadCodebook returns the codebook that WriteTo stored in data, of which it keeps
// nothing. Errors call it name.
func LoadCodebook(name string, data []byte) (_ *Codebook, err error) {
	defer parallel.Guard().End(&err)
	h, data, err := readHeader(name, data, codebookMagic, codesVersion)
	if err != nil {
		return nil, err
	}
	book, err := partition.LoadCodebook(data)
	if err != nil {
		return nil, errs.Corrupt(name, "%w", err)
	}
	if h.Shape.Metric > Dot || book.IsDot() != (h.Shape.Metric == Dot) {
		return nil, errs.Corrupt(name, "it has the wrong metric")
	}
	return &Codebook{book, h.Shape.Metric}, nil
}
