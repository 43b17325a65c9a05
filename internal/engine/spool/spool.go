// Package spool keeps the operations of a large write until it is committed, so that they
// can be settled, and settled again for the keys that others write meanwhile.
//
// Its files mean nothing without what it keeps in memory, and no manifest names them. It is for
// one goroutine at a time.
package spool

import (
	"context"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// A Spool is a list of operations. Their rows are cut into entries, which are grouped into
// chunks, of which a part has as many as fit in memory.
type Spool struct {
	pool  *blob.Pool
	name  func() string // of a new file
	limit int           // on the bytes of a part

	forms  []form
	formOf map[formKey]int
	parts  []*part // stored, but for the last
}

// A form is an operation without its rows. An entry is the number of its form, then its columns.
type form struct {
	settle.Op
	schema *arrow.Schema
}

type formKey struct {
	kind    settle.Kind
	table   uint64
	def     *schema.Table
	present string // a byte for each column
}

// A part is chunks, and the hash of the key of each of their rows.
type part struct {
	chunks []chunk
	body   []byte
	hashes []uint32

	// Once it is stored, these take the place of the last two.
	object           *blob.Object
	bodyAt, hashesAt blob.Extent
}

type chunk struct {
	blob.Extent      // in the body
	rows        int  // and so hashes
	filters     bool // some operation is of no key in particular
}

// New returns an empty spool, which keeps about limit bytes in memory. The caller must close it.
func New(pool *blob.Pool, name func() string, limit int) *Spool {
	return &Spool{pool: pool, name: name, limit: limit, formOf: map[formKey]int{}, parts: []*part{{}}}
}

// Close lets go of the files, and leaves their deletion to whoever named them.
func (s *Spool) Close() {
	for _, p := range s.parts[:len(s.parts)-1] {
		p.object.Release()
	}
	s.parts = []*part{{}}
}

// Spilled reports whether it has written a file.
func (s *Spool) Spilled() bool { return len(s.parts) > 1 }

// Tables returns those that the operations are on.
func (s *Spool) Tables() (tables []snapshot.TableRef) {
	seen := map[uint64]bool{}
	for _, f := range s.forms {
		if !seen[f.Table.ID] {
			seen[f.Table.ID], tables = true, append(tables, f.Table)
		}
	}
	return tables
}

// Add appends a prepared step. After an error the spool has a part of it.
func (s *Spool) Add(ctx context.Context, step *settle.Step) error {
	if !step.Keyed() {
		s.forms = append(s.forms, form{Op: step.Op})
		s.entry(len(s.forms)-1, nil, nil, 0, 0).filters = true
		return nil
	}
	cols, err := step.Columns()
	if err != nil {
		return err
	}
	form, keys := s.form(step, cols), &step.Change.Keys
	cols = slices.DeleteFunc(slices.Clone(cols), func(col arrow.ArrayData) bool { return col == nil })
	for from, to := 0, 0; from < keys.Len(); from = to {
		to = endOfEntry(cols, from, sizes.Of(s.pool).SpoolChunk)
		s.entry(form, cols, keys, from, to)
		if p := s.parts[len(s.parts)-1]; len(p.body)+4*len(p.hashes) >= s.limit {
			if err := s.store(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// endOfEntry returns the end of the rows from one onward that take about size bytes.
func endOfEntry(cols []arrow.ArrayData, from, size int) int {
	return from + 1 + sort.Search(cols[0].Len()-from-1, func(more int) bool {
		total := 0
		for _, col := range cols {
			total += column.Size(col, from, from+1+more)
		}
		return total >= size
	})
}

// form returns the number of the form of a keyed step.
func (s *Spool) form(step *settle.Step, cols []arrow.ArrayData) int {
	def := step.Change.Def
	present := make([]byte, len(cols))
	for i, col := range cols {
		if col != nil {
			present[i] = 1
		}
	}
	key := formKey{step.Kind, step.Table.ID, def, string(present)}
	if i, ok := s.formOf[key]; ok {
		return i
	}
	var fields []arrow.Field
	for i, col := range cols {
		if col != nil {
			fields = append(fields, def.Arrow().Field(i))
		}
	}
	s.formOf[key] = len(s.forms)
	s.forms = append(s.forms, form{settle.Op{Kind: step.Kind, Table: step.Table}, arrow.NewSchema(fields, nil)})
	return len(s.forms) - 1
}

// entry appends rows [from, to) of some columns, and returns the chunk that has them.
func (s *Spool) entry(form int, cols []arrow.ArrayData, keys *pkhash.Keys, from, to int) *chunk {
	p := s.parts[len(s.parts)-1]
	if n := len(p.chunks); n == 0 || p.chunks[n-1].Size >= int64(sizes.Of(s.pool).SpoolChunk) {
		p.chunks = append(p.chunks, chunk{Extent: blob.Extent{Offset: int64(len(p.body))}})
	}
	c, start := &p.chunks[len(p.chunks)-1], len(p.body)
	p.body = wire.AppendInt(p.body, form)
	for _, col := range cols {
		p.body = column.Encode(p.body, col, from, to)
	}
	for i := from; i < to; i++ {
		p.hashes = append(p.hashes, keys.Hash(i))
	}
	c.Size, c.CRC, c.rows = int64(len(p.body))-c.Offset, wire.Update(c.CRC, p.body[start:]), c.rows+to-from
	return c
}

// store writes the last part to a file, and starts another in its memory.
func (s *Spool) store(ctx context.Context, p *part) error {
	file, err := blob.Upload(ctx, s.pool.Store, s.name(), func(w *blob.Writer) (err error) {
		if p.bodyAt, err = w.Section(p.body); err == nil {
			p.hashesAt, err = w.Section(arrow.GetBytes(p.hashes))
		}
		return err
	})
	if err != nil {
		return err
	}
	s.parts = append(s.parts, &part{body: p.body[:0], hashes: p.hashes[:0]})
	p.object, p.body, p.hashes = s.pool.Acquire(file), nil, nil
	return nil
}
