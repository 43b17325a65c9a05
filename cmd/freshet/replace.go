package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A replacer is --replace-by. It cuts the input into runs of rows that are of one group and, if the
// table has an ordering column, of one version of it. The first run of each is a Replace.
//
// Later runs are upserts, so a group may lie anywhere and be of any size. With an ordering column that
// would let in the rest of a late group. There a run is kept whole across batches, and a second is refused.
type replacer struct {
	def    *schema.Table
	prefix []string
	by     []int           // the columns that a run's rows agree in
	seen   map[string]bool // their encoded values, for each run so far

	id   string            // those of the open run
	run  []*column.Builder // its rows, by column
	more bool              // its group has had a Replace
}

func newReplacer(name string, spec freshet.TableSpec, prefix []string) (*replacer, error) {
	if len(prefix) > len(spec.Key) || !slices.Equal(prefix, spec.Key[:len(prefix)]) {
		return nil, fmt.Errorf("--replace-by takes leading columns of the key, which is %s, and not %s", strings.Join(spec.Key, ","), strings.Join(prefix, ","))
	}
	def, err := define(name, spec)
	if err != nil {
		return nil, err
	}
	r := &replacer{def: def, prefix: prefix, by: slices.Clone(def.Key[:len(prefix)]), seen: map[string]bool{}}
	if def.OrderBy >= 0 {
		r.by = append(r.by, def.OrderBy)
	}
	for _, f := range def.Fields {
		r.run = append(r.run, column.NewBuilder(f.Type))
	}
	return r, nil
}

// add is an operation.
func (r *replacer) add(b *freshet.Batch, t *freshet.Table, in *fileio.Batch) error {
	cols, err := r.def.Bind(schema.Upsert, in.Rows)
	if err != nil {
		return in.Locate(err)
	}
	ordered, from, rows := r.def.OrderBy >= 0, 0, int(in.Rows.NumRows())
	var id []byte
	for row := range rows {
		id = id[:0]
		for _, col := range r.by {
			id = column.AppendOrdered(id, cols[col], row)
		}
		if string(id) == r.id {
			continue
		}
		r.extend(cols, from, row)
		r.endRun(b, t)
		from, r.id, r.more = row, string(id), r.seen[string(id)]
		if r.seen[r.id] = true; r.more && ordered {
			return fmt.Errorf("%s: the rows of group %s are apart; in a table with an ordering column they must follow each other (sort the input by %s,%s)",
				in.Where(row), spellRow(project(in.Rows, r.prefix), row), strings.Join(r.prefix, ","), r.def.Fields[r.def.OrderBy].Name)
		}
	}
	if r.extend(cols, from, rows); !ordered {
		r.endRun(b, t)
	} else if r.size() > limits.BatchBytes {
		return fmt.Errorf("%s: in a table with an ordering column a group is one write, and this one is over the limit of %s", endOf(in), sizeText(limits.BatchBytes))
	}
	return b.Err()
}

// extend adds rows [from, to) of some bound columns to the open run.
func (r *replacer) extend(cols []arrow.ArrayData, from, to int) {
	for i, col := range cols {
		if col == nil {
			r.run[i].AppendNulls(to - from)
		} else {
			r.run[i].Append(col, from, to)
		}
	}
}

func (r *replacer) size() (bytes int) {
	for _, col := range r.run {
		bytes += col.Size()
	}
	return bytes
}

// endRun adds the rows of the open run to a write.
func (r *replacer) endRun(b *freshet.Batch, t *freshet.Table) {
	n := r.run[0].Len()
	if n == 0 {
		return
	}
	cols := make([]arrow.Array, len(r.run))
	for i, col := range r.run {
		cols[i] = col.Finish()
	}
	rows := array.NewRecordBatch(r.def.Arrow(), cols, int64(n))
	if r.more {
		b.Upsert(t, rows)
	} else {
		b.Replace(t, mapAt(project(rows, r.prefix), 0), rows)
	}
	r.more = true
}
