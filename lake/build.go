package lake

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/stream"
	"github.com/freshet-db/freshet/lake/internal/ivfpq"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/vecsearch"
)

const (
	indexSuffix = ".ivfpq"
	sampleBytes = 64 << 20
)

// BuildIndex returns an index of the table as it is now, kept in st, and makes
// it the one that OpenIndex opens there. If st has an index of the same files
// and spec, nothing is built; deleted rows make no difference. Indexes of the
// same spec and other files are removed.
//
// A vector that is NULL or empty, or has an element that is NULL or not finite,
// is never found. All others must have one length.
func (t *Table) BuildIndex(ctx context.Context, st store.Store, spec IndexSpec) (*Index, error) {
	metric, err := spec.check()
	if err != nil {
		return nil, err
	}
	if st == nil {
		return nil, errs.Invalid("the store is nil")
	}
	s, err := t.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer s.release()
	family, prefix := s.fingerprint(spec)
	objects, err := st.List(ctx, "")
	if err != nil {
		return nil, err
	}

	var ix *Index
	var name string
	var outdated []string
	for _, o := range objects {
		switch {
		case !strings.HasPrefix(o.Name, family) || !strings.HasSuffix(o.Name, indexSuffix):
		case !strings.HasPrefix(o.Name, prefix):
			outdated = append(outdated, o.Name)
		case ix == nil:
			name = o.Name
			if ix, err = t.openIndex(ctx, st, name); errors.Is(err, errs.ErrCorrupt) {
				outdated = append(outdated, name)
			} else if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
		}
	}
	if ix == nil {
		// Two builds give the same answers but not the same bytes.
		name = fmt.Sprintf("%s%08x%s", prefix, rand.Uint32(), indexSuffix)
		if err := s.build(ctx, st, name, spec, metric); err != nil {
			return nil, err
		}
		if ix, err = t.openIndex(ctx, st, name); err != nil {
			return nil, err
		}
		ix.reused = false
	}
	if err := t.point(ctx, st, name, outdated); err != nil {
		return nil, errors.Join(err, ix.Close())
	}
	return ix, nil
}

// check returns the metric of a valid spec, and gives it the one spelling there.
func (spec *IndexSpec) check() (vecsearch.Metric, error) {
	metric, err := vecsearch.ParseMetric(string(cmp.Or(spec.Metric, freshet.L2)))
	spec.Metric = freshet.Metric(metric.String())
	switch {
	case err != nil:
	case spec.Lists < 0 || spec.Lists > ivfpq.MaxLists:
		err = errs.Invalid("an index cannot have %d lists; the limit is %d", spec.Lists, ivfpq.MaxLists)
	case spec.SubVectors < 0 || spec.SubVectors > ivfpq.MaxSubVectors:
		err = errs.Invalid("an index cannot have %d sub-vectors; the limit is %d", spec.SubVectors, ivfpq.MaxSubVectors)
	}
	return metric, err
}

// fingerprint returns how the names of this table's indexes with a spec start,
// and how those of its present files do.
func (s *snapshot) fingerprint(spec IndexSpec) (family, prefix string) {
	o := s.table.origin
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s %d %d", o.Location, o.File, spec.Column, spec.Metric, spec.Lists, spec.SubVectors))
	files := sha256.New()
	for _, f := range s.files {
		fmt.Fprintf(files, "%q %q\n", f.Name, f.stamp)
	}
	family = fmt.Sprintf("%x-", sum[:8])
	return family, fmt.Sprintf("%s%x-", family, files.Sum(nil)[:16])
}

// point makes an index the current one, and then removes those it replaces.
func (t *Table) point(ctx context.Context, st store.Store, name string, outdated []string) error {
	p := pointer{Format: pointerFormat, Object: name, Location: t.origin.Location, File: t.origin.File}
	if old, err := readPointer(ctx, st); errors.Is(err, errs.ErrInvalid) {
		return err
	} else if err != nil || old != p {
		data, err := json.Marshal(p)
		if err == nil {
			err = st.Put(ctx, pointerName, append(data, '\n'))
		}
		if err != nil {
			return err
		}
	}
	for _, name := range outdated {
		_ = st.Delete(ctx, name) // it may be in use; the next build tries again
	}
	return nil
}

// build reads the column twice: for a sample to train on, and to encode it.
// Deleted rows are indexed too, since a Delta table can restore them.
func (s *snapshot) build(ctx context.Context, st store.Store, name string, spec IndexSpec, metric vecsearch.Metric) error {
	col, err := s.vectorColumn(spec.Column)
	if err != nil {
		return err
	}
	note, err := s.describe(ctx, col, spec, metric)
	if err != nil {
		return err
	}
	starts := note.starts()
	rows := starts[len(s.files)]
	if rows > math.MaxUint32 {
		return errs.Invalid("the table has %d rows, and an index takes up to %d", rows, uint32(math.MaxUint32))
	}
	shape := ivfpq.Shape{
		Dim:        note.codedDimension(),
		Lists:      cmp.Or(spec.Lists, max(int(math.Sqrt(float64(rows)))/4, 1)),
		SubVectors: cmp.Or(spec.SubVectors, min((note.Dimension+7)/8, ivfpq.MaxSubVectors)),
		Dot:        spec.Metric == freshet.Dot,
	}
	if shape.SubVectors > note.Dimension {
		return errs.Invalid("vectors of %d elements cannot be cut into %d sub-vectors", note.Dimension, shape.SubVectors)
	}

	vs := vectorScan{col: col, dim: note.Dimension, deleted: true}
	sample, err := s.sample(ctx, vs, min(shape.SampleRows(), max(sampleBytes/4/shape.Dim, shape.Lists)))
	if err != nil {
		return err
	}
	shape.Lists = min(shape.Lists, len(sample)/note.Dimension)
	if shape.Lists == 0 {
		return errs.New(errs.ErrConflict, "the table changed while it was indexed")
	}
	model, err := ivfpq.Train(ctx, shape, note.coded(sample))
	if err != nil {
		return err
	}
	text, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return st.Upload(ctx, name, func(out io.Writer) error {
		w := ivfpq.NewWriter(out, model, text)
		err := s.eachVector(ctx, s.files, vs, func(file *dataFile, v vectors) error {
			for i := range v.rows {
				v.rows[i] += uint32(starts[file.index])
			}
			return w.Add(ctx, note.coded(v.values), v.rows)
		})
		if err != nil {
			return err
		}
		return w.Close()
	})
}

// describe counts the rows of the files, and takes the dimension from the first
// live vector.
func (s *snapshot) describe(ctx context.Context, col int, spec IndexSpec, metric vecsearch.Metric) (*indexNote, error) {
	note := &indexNote{Column: spec.Column, Metric: metric.String(), metric: metric, Files: make([]indexedFile, len(s.files))}
	for i := 0; i < len(s.files) && note.Dimension == 0; i++ {
		err := s.readFile(ctx, s.files[i], 1, []int{col}, func(b *block) error {
			list := newVectorList(b.columns[col])
			for row := range b.live.Len() {
				if v, sound := list.at(row); sound && len(v) > 0 && b.live.Has(uint32(row)) {
					note.Dimension = len(v)
					return stream.ErrEnough
				}
			}
			return ctx.Err()
		})
		if err != nil && !errors.Is(err, stream.ErrEnough) {
			return nil, err
		}
	}
	if note.Dimension == 0 {
		return nil, errs.Invalid("column %q has no vector to index", spec.Column)
	} else if note.Dimension > limits.Dimension {
		return nil, errs.Invalid("column %q has vectors of %d elements; the limit is %d", spec.Column, note.Dimension, limits.Dimension)
	}
	return note, parallel.Limit(ctx, s.table.workers(), len(s.files), func(i int) error {
		r, err := s.open(ctx, s.files[i])
		if err != nil {
			return err
		}
		note.Files[i] = indexedFile{Name: s.files[i].Name, Stamp: s.files[i].stamp, Rows: uint32(r.Rows())}
		return r.Close()
	})
}

// sample returns up to n vectors: those whose rows hash lowest, in that order.
// So it is uniform, and does not depend on which goroutine was first.
func (s *snapshot) sample(ctx context.Context, vs vectorScan, n int) ([]float32, error) {
	type draw struct {
		hash   uint64
		vector []float32
	}
	var (
		mu    sync.Mutex
		draws []draw
		bound = uint64(math.MaxUint64)
	)
	trim := func() {
		slices.SortFunc(draws, func(a, b draw) int { return cmp.Compare(a.hash, b.hash) })
		if len(draws) > n {
			bound, draws = draws[n].hash, slices.Delete(draws, n, len(draws))
		}
	}
	err := s.eachVector(ctx, s.files, vs, func(file *dataFile, v vectors) error {
		mu.Lock()
		defer mu.Unlock()
		var key [8]byte
		for i, row := range v.rows {
			binary.LittleEndian.PutUint64(key[:], uint64(file.ref(int64(row))))
			if hash := xxhash.Sum64(key[:]); hash < bound {
				draws = append(draws, draw{hash, slices.Clone(v.values[i*v.dim:][:v.dim])})
				if len(draws) == 2*n {
					trim()
				}
			}
		}
		return nil
	})
	trim()
	sample := make([]float32, 0, len(draws)*vs.dim)
	for _, d := range draws {
		sample = append(sample, d.vector...)
	}
	return sample, err
}
