package freshet

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/query/filter"
	"github.com/freshet-db/freshet/internal/types/derive"
	"github.com/freshet-db/freshet/scan"
)

// Rows is the result of [DB.Query]. It is an array.RecordReader: check its Err at the end, and release it.
// Its batches stay valid after that.
type Rows struct {
	source  array.RecordReader
	none    bool   // LIMIT 0
	plan    string // of a search
	outputs []*derive.Value
	schema  *arrow.Schema
	current arrow.RecordBatch
}

var _ array.RecordReader = (*Rows)(nil)

// project binds the outputs to what the call gives, since the table may have been altered meanwhile.
func (r *Rows) project(from *arrow.Schema, outputs []filter.Output) error {
	fields := make([]arrow.Field, len(outputs))
	r.outputs = make([]*derive.Value, len(outputs))
	for i, out := range outputs {
		col := from.FieldIndices(out.Column)[0]
		v, err := derive.Bind(col, from.Field(col), out.Path)
		if err != nil {
			return errs.Invalid("%w", err)
		}
		r.outputs[i], fields[i] = v, v.Field
		fields[i].Name = out.Name
	}
	r.schema = arrow.NewSchema(fields, nil)
	return nil
}

// Schema returns the schema of the batches.
func (r *Rows) Schema() *arrow.Schema { return r.schema }

// Next moves to the next batch. It returns false at the end and on an error.
func (r *Rows) Next() bool {
	if r.current = nil; r.none || !r.source.Next() {
		return false
	}
	batch := r.source.RecordBatch()
	columns := make([]arrow.Array, len(r.outputs))
	for i, v := range r.outputs {
		if columns[i] = batch.Column(v.Column); v.Path != "" {
			columns[i] = v.Slice(columns[i], 0, int(batch.NumRows()))
		}
	}
	r.current = array.NewRecordBatch(r.schema, columns, batch.NumRows())
	return true
}

// RecordBatch returns the current batch.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.current }

// Record returns the current batch.
//
// Deprecated: Use RecordBatch. Arrow's RecordReader asks for both.
func (r *Rows) Record() arrow.RecordBatch { return r.current }

// Err returns the error that ended the query, if one did.
func (r *Rows) Err() error { return r.source.Err() }

// Explain is [scan.Reader.Explain]. A search has no reports.
func (r *Rows) Explain() []scan.Report {
	if reader, ok := r.source.(*scan.Reader); ok {
		return reader.Explain()
	}
	return nil
}

// Plan is [scan.Reader.Plan], or says how a search went.
func (r *Rows) Plan() string {
	if reader, ok := r.source.(*scan.Reader); ok {
		return reader.Plan()
	}
	return r.plan
}

// Retain adds a reference.
func (r *Rows) Retain() { r.source.Retain() }

// Release drops a reference. The last one ends the query.
func (r *Rows) Release() { r.source.Release() }
