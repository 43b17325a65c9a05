package scan

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// Options says what a scan returns.
type Options struct {
	// Filter chooses among the live rows. Nil passes them all.
	Filter *Filter
	// Columns are indexes into the schema, in the order wanted. With none, the
	// batches have rows but no columns.
	Columns []int
	// Limit is the most rows to return. Zero means no limit.
	Limit int
	// Workers is the most goroutines to work at once. Zero means GOMAXPROCS.
	Workers int
	// Done, if set, is called exactly once, when no source will be touched again:
	// at the end, on an error, at the last Release, or when a Reader that was
	// dropped without Release is collected.
	Done func()
}

// A Reader streams the result of a scan, in order of source and then of position.
// Its batches are never empty. They are copies on the Go heap, and stay valid
// after Next, after Release, and after the sources are gone.
type Reader struct {
	schema  *arrow.Schema
	refs    atomic.Int64
	run     *run
	cleanup runtime.Cleanup
	current arrow.RecordBatch
}

var _ array.RecordReader = (*Reader)(nil)

// A run is the part of a Reader that outlives it if it is dropped.
type run struct {
	mu       sync.Mutex
	pipeline *pipeline // nil once ended
	reports  []Report  // set once ended
	err      error
	done     func()
}

// New starts a scan of the live rows of sources. Nothing is read before the first
// call of Next, and any error comes from Err.
//
// It never compares keys. Take the sources of one table from a [Stack], or it returns the
// rows that one of them has replaced in another.
func New(ctx context.Context, schema *arrow.Schema, sources []Source, opts Options) *Reader {
	fields, err := project(schema, opts.Columns)
	if opts.Limit < 0 || opts.Workers < 0 {
		err = errs.Invalid("a scan's limit (%d) and workers (%d) cannot be negative", opts.Limit, opts.Workers)
	}
	metadata := schema.Metadata()
	r := &Reader{schema: arrow.NewSchema(fields, &metadata), run: &run{done: opts.Done}}
	r.refs.Store(1)
	q := query{opts.Filter, slices.Clone(opts.Columns), r.schema, sizesOf(sources)}
	r.run.pipeline = newPipeline(ctx, q, slices.Clone(sources), opts.Limit, opts.Workers)
	if err != nil {
		r.run.end(err)
	} else if opts.Done != nil {
		r.cleanup = runtime.AddCleanup(r, func(r *run) { go r.end(nil) }, r.run)
	}
	return r
}

func project(schema *arrow.Schema, columns []int) ([]arrow.Field, error) {
	fields := make([]arrow.Field, len(columns))
	for i, col := range columns {
		if col < 0 || col >= schema.NumFields() {
			return nil, errs.Invalid("no column %d in a schema of %d columns", col, schema.NumFields())
		}
		fields[i] = schema.Field(col)
	}
	return fields, nil
}

// Schema returns the schema of the batches.
func (r *Reader) Schema() *arrow.Schema { return r.schema }

// Next moves to the next batch. It returns false at the end and on an error.
func (r *Reader) Next() bool {
	b, err := r.run.next()
	if b == nil {
		r.current = nil
		r.end(err)
		return false
	}
	r.current = array.NewRecordBatch(r.schema, b.finish(), int64(b.rows))
	return true
}

// RecordBatch returns the current batch.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.current }

// Record returns the current batch.
//
// Deprecated: Use RecordBatch. Arrow's RecordReader asks for both.
func (r *Reader) Record() arrow.RecordBatch { return r.current }

// Err returns the error that ended the scan, if one did.
func (r *Reader) Err() error {
	r.run.mu.Lock()
	defer r.run.mu.Unlock()
	return r.run.err
}

// Explain reports on each source that the scan has reached so far.
func (r *Reader) Explain() []Report {
	r.run.mu.Lock()
	defer r.run.mu.Unlock()
	if r.run.pipeline != nil {
		return r.run.pipeline.reports()
	}
	return slices.Clone(r.run.reports)
}

// Retain adds a reference to the Reader.
func (r *Reader) Retain() { r.refs.Add(1) }

// Release drops a reference. The last one ends the scan.
func (r *Reader) Release() {
	if r.refs.Add(-1) == 0 {
		r.end(nil)
	}
}

func (r *Reader) end(err error) {
	r.cleanup.Stop()
	r.run.end(err)
}

func (r *run) next() (*batch, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pipeline == nil {
		return nil, nil
	}
	return r.pipeline.next()
}

func (r *run) end(err error) {
	r.mu.Lock()
	p := r.pipeline
	if p != nil {
		p.stop()
		r.pipeline, r.reports, r.err = nil, p.reports(), err
	}
	r.mu.Unlock()
	if p != nil && r.done != nil {
		r.done()
	}
}

// Count returns the number of live rows that pass a filter. It reads no column
// for a nil filter, nor where statistics give the answer. Zero workers means
// GOMAXPROCS.
func Count(ctx context.Context, sources []Source, f *Filter, workers int) (int64, error) {
	if f == nil {
		return countLive(ctx, sources)
	}
	r := New(ctx, noColumns, sources, Options{Filter: f, Workers: workers})
	defer r.Release()
	var n int64
	for r.Next() {
		n += r.RecordBatch().NumRows()
	}
	if err := r.Err(); err != nil {
		return 0, err
	}
	return n, nil
}

var noColumns = arrow.NewSchema(nil, nil)

func countLive(ctx context.Context, sources []Source) (n int64, err error) {
	for _, src := range sources {
		live, err := src.Live(ctx)
		if err != nil {
			return 0, err
		}
		n += int64(live.Count())
	}
	return n, ctx.Err()
}
