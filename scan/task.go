package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A batch is a record batch in the making.
type batch struct {
	columns []*column.Builder
	rows    int
	sizes   *sizes.Table
}

func newBatch(q *query) *batch {
	b := &batch{columns: make([]*column.Builder, q.schema.NumFields()), sizes: q.sizes}
	for i := range b.columns {
		b.columns[i] = column.NewBuilder(q.schema.Field(i).Type)
	}
	return b
}

// fill returns how much of a full batch b is. One without columns never fills.
func (b *batch) fill() float64 {
	if len(b.columns) == 0 {
		return 0
	}
	size := 0
	for _, c := range b.columns {
		size += c.Size()
	}
	return max(float64(b.rows)/float64(b.sizes.BatchRows), float64(size)/float64(b.sizes.BatchBytes))
}

// add moves the first n rows of other to b.
func (b *batch) add(other *batch, n int) {
	for i, c := range b.columns {
		c.Append(other.columns[i].Finish().Data(), 0, n)
	}
	b.rows += n
}

func (b *batch) finish() []arrow.Array {
	arrays := make([]arrow.Array, len(b.columns))
	for i, c := range b.columns {
		arrays[i] = c.Finish()
	}
	return arrays
}

// A query is what the tasks of one scan share. It is immutable.
type query struct {
	filter  *Filter
	columns []int
	schema  *arrow.Schema // of the result
	sizes   *sizes.Table
}

// A task makes one batch from consecutive steps. It stops early, with steps
// left over, when the batch is full or has enough rows for the limit. It never
// waits for the reader, so its goroutine ends whatever becomes of the reader.
type task struct {
	steps []step
	limit int

	// Set if the task has a goroutine of its own.
	cancel context.CancelFunc
	done   chan struct{}

	outcomes []outcome // of the steps taken
	batch    *batch
	err      error
}

func (t *task) run(ctx context.Context, q *query) {
	s := newSelector(ctx)
	defer s.release()
	t.batch, t.outcomes = newBatch(q), make([]outcome, 0, len(t.steps))
	touched := 0
	for i, at := range t.steps {
		if i == touched {
			touched += touch(t.steps[i:], q)
		}
		var out outcome
		if out, t.err = s.visit(at, q.filter); t.err != nil {
			return
		}
		t.outcomes = append(t.outcomes, out)
		if out.matched == 0 {
			continue
		}
		first := t.batch.rows == 0
		if t.err = t.take(s, q.columns, out.matched); t.err != nil {
			return
		}
		fill := t.batch.fill()
		if t.batch.rows == t.limit || fill >= 1 {
			return
		}
		if rest := t.steps[i+1:]; first && fill > 0 && len(rest) > 0 {
			t.reserve(min(estimateLive(rest)/max(estimateLive(t.steps[:i+1]), 1), 1/fill))
		}
	}
}

// estimateLive samples the live masks of steps. Counting blocks would mislead,
// since newer ones have more live rows.
func estimateLive(steps []step) (rows float64) {
	var sample [32]uint64
	for _, s := range steps {
		if s.candidates != nil {
			rows += float64(len(s.candidates))
			continue
		}
		size := s.cost()
		n := min(size, 64*len(sample))
		rows += float64(popcount(s.live.Words(sample[:], s.bounds[s.block]+(size-n)/2, n))) * float64(size) / float64(n)
	}
	return rows
}

// reserve makes room for a multiple of the rows so far, and a margin.
func (t *task) reserve(times float64) {
	rows := min(int(times*1.125*float64(t.batch.rows)), t.limit-t.batch.rows)
	for _, c := range t.batch.columns {
		c.Reserve(rows)
	}
}

// take copies the rows that a selector has found, up to the limit.
func (t *task) take(s *selector, cols []int, matched int) error {
	n := min(matched, t.limit-t.batch.rows)
	t.batch.rows += n
	if len(cols) == 0 {
		return nil
	}
	var rows []uint32
	if matched < s.Rows() {
		rows = s.found(matched)[:n]
	}
	fetched := false
	for i, col := range cols {
		if s.locator != nil && rows != nil {
			if l := s.locator.Locate(s.step.block, col); l != nil && l.Flat() {
				t.batch.columns[i].TakeFlat(l, rows)
				continue
			}
		}
		if !fetched {
			fetched = true
			prefetch(s.ctx, s.Source, s.step.block, cols)
		}
		d, err := s.Column(col)
		if err != nil {
			return err
		}
		if rows == nil {
			t.batch.columns[i].Append(d, 0, n)
		} else {
			t.batch.columns[i].Take(d, rows)
		}
	}
	return nil
}
