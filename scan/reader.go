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
	// Sort puts the rows in an order, whose ties go by the key, so the sources must be [KeyIndexed].
	// Under a limit it keeps only the best. Otherwise it may use the system's temporary folder.
	Sort []Order
	// After is a [Reader.Cursor] of the same sort and filter. Only the rows after it are returned.
	After string
	// Limit is the most rows to return. Zero means no limit.
	Limit int
	// Workers is the most goroutines to work at once. Zero means GOMAXPROCS.
	Workers int
	// Done, if set, is called exactly once, when no source will be touched again:
	// at the end, on an error, at the last Release, or when a Reader that was
	// dropped without Release is collected.
	Done func()
}

// A Reader streams the result of a scan, sorted or else in order of source and then of position.
// Its batches are never empty. They are copies on the Go heap, and stay valid
// after Next, after Release, and after the sources are gone.
type Reader struct {
	schema  *arrow.Schema
	refs    atomic.Int64
	run     *run
	cleanup runtime.Cleanup
	current arrow.RecordBatch
	cursor  string
	begun   bool
}

var _ array.RecordReader = (*Reader)(nil)

// A run is the part of a Reader that outlives it if it is dropped.
type run struct {
	mu       sync.Mutex
	producer producer    // nil once ended
	ended    explanation // set then
	err      error
	done     func()
}

// New starts a scan of the live rows of sources. Nothing is read before the first
// call of Next, and any error comes from Err.
//
// It never compares keys. Take the sources of one table from a [Stack], or it returns the
// rows that one of them has replaced in another.
func New(ctx context.Context, schema *arrow.Schema, sources []Source, opts Options) *Reader {
	out, p, err := newProducer(ctx, schema, sources, opts)
	r := newReader(out, p, opts.Done, err)
	r.cursor = opts.After
	return r
}

func newProducer(ctx context.Context, schema *arrow.Schema, sources []Source, opts Options) (*arrow.Schema, producer, error) {
	fields, err := project(schema, opts.Columns)
	if opts.Limit < 0 || opts.Workers < 0 {
		err = errs.Invalid("a scan's limit (%d) and workers (%d) cannot be negative", opts.Limit, opts.Workers)
	}
	q := query{opts.Filter, slices.Clone(opts.Columns), arrow.NewSchema(fields, new(schema.Metadata())), sizesOf(sources)}
	if err != nil {
		return q.schema, nil, err
	}
	if len(opts.Sort) == 0 && opts.After == "" {
		return q.schema, newPipeline(ctx, q, slices.Clone(sources), opts.Limit, opts.Workers), nil
	}
	s, err := newSorter(schema, slices.Clone(sources), q, opts)
	if err != nil {
		return q.schema, nil, err
	}
	return q.schema, &job{ctx: ctx, work: s.run}, nil
}

// newReader takes a producer, or else why there is none.
func newReader(schema *arrow.Schema, p producer, done func(), err error) *Reader {
	r := &Reader{schema: schema, run: &run{producer: p, err: err, done: done}}
	r.refs.Store(1)
	_, plain := p.(*pipeline)
	switch {
	case err != nil && done != nil:
		done()
	case err == nil && (done != nil || !plain):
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
	p, err := r.run.next()
	if p.rows == 0 {
		if r.current = nil; !r.begun && err == nil {
			r.cursor = ""
		}
		r.begun = true
		r.end(err)
		return false
	}
	r.current, r.cursor, r.begun = array.NewRecordBatch(r.schema, p.columns, int64(p.rows)), p.cursor, true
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

// Cursor returns where a sorted scan goes on after the batches so far, for [Options.After]. It is empty if
// no rows are left, and for a scan without a sort. It is safe in a URL, and not secret: it holds the last row's
// values of the sort and of the key.
func (r *Reader) Cursor() string { return r.cursor }

// Explain reports on each source that the scan has reached so far.
func (r *Reader) Explain() []Report { return slices.Clone(r.run.explain().reports) }

// Plan says in words what is done with the rows of the sources, such as "top 20 by created DESC, id". It is
// empty before the first batch, and if they are only passed on.
func (r *Reader) Plan() string { return r.run.explain().plan }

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

func (r *run) explain() explanation {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.producer != nil {
		return r.producer.explain()
	}
	return r.ended
}

func (r *run) next() (piece, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.producer == nil {
		return piece{}, r.err
	}
	return r.producer.produce()
}

func (r *run) end(err error) {
	r.mu.Lock()
	p := r.producer
	if p != nil {
		p.stop()
		r.producer, r.ended, r.err = nil, p.explain(), err
	}
	r.mu.Unlock()
	if p != nil && r.done != nil {
		r.done()
	}
}
