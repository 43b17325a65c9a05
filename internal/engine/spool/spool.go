// Package spool keeps the operations of a large write until it is committed, so that they
// can be settled, and settled again for the keys that others write meanwhile.
//
// Its files mean nothing without what it keeps in memory, and no manifest names them. It is for
// one goroutine at a time.
package spool

import (
	"context"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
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

// A form is an operation without its rows. An entry is the number of its form, then for a
// keyed one its Key, its Rank and its columns.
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
	general     bool // some operation bears on other keys than its rows have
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

// Add appends a prepared step. After an error the spool has a part of it.
func (s *Spool) Add(ctx context.Context, step *settle.Step) error {
	if !step.Keyed() {
		s.forms = append(s.forms, form{Op: step.Op})
		s.entry(len(s.forms)-1, step, nil, 0, 0)
		return nil
	}
	cols, err := step.Columns()
	if err != nil {
		return err
	}
	form, rows := s.form(step, cols), step.Change.Keys.Len()
	cols = slices.DeleteFunc(slices.Clone(cols), func(col arrow.ArrayData) bool { return col == nil })
	for from, to, more := 0, rows, true; more; from, more = to, to < rows {
		if step.Divisible() && rows > 0 {
			to = endOfEntry(cols, from, sizes.Of(s.pool).SpoolChunk)
		}
		s.entry(form, step, cols, from, to)
		if p := s.parts[len(s.parts)-1]; len(p.body)+4*len(p.hashes) >= s.limit {
			if err := s.store(ctx, p); err != nil {
				return err
			}
		}
	}
	return nil
}

// Seal says that no more is added. A spool that has spilled then gives up its buffers.
func (s *Spool) Seal(ctx context.Context) error {
	if !s.Spilled() {
		return nil
	}
	if p := s.parts[len(s.parts)-1]; len(p.chunks) > 0 {
		if err := s.store(ctx, p); err != nil {
			return err
		}
	}
	s.parts[len(s.parts)-1] = new(part)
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
	op := settle.Op{Kind: step.Kind, Table: step.Table, Def: def, Number: step.Number}
	if step.Kind == settle.Require || step.Kind == settle.RequireAbsent { // its filter and number are its own
		op.Where, op.Args = step.Where, step.Args
	} else if i, ok := s.formOf[key]; ok {
		return i
	}
	var fields []arrow.Field
	for i, col := range cols {
		if col != nil {
			fields = append(fields, def.Arrow().Field(i))
		}
	}
	s.formOf[key] = len(s.forms)
	s.forms = append(s.forms, form{op, arrow.NewSchema(fields, nil)})
	return len(s.forms) - 1
}

// entry appends rows [from, to) of a step's columns.
func (s *Spool) entry(form int, step *settle.Step, cols []arrow.ArrayData, from, to int) {
	p := s.parts[len(s.parts)-1]
	if n := len(p.chunks); n == 0 || p.chunks[n-1].Size >= int64(sizes.Of(s.pool).SpoolChunk) {
		p.chunks = append(p.chunks, chunk{Extent: blob.Extent{Offset: int64(len(p.body))}})
	}
	c, start := &p.chunks[len(p.chunks)-1], len(p.body)
	if p.body = wire.AppendInt(p.body, form); step.Keyed() {
		p.body = binary.AppendVarint(wire.AppendBytes(p.body, step.Key), step.Rank)
	}
	for _, col := range cols {
		p.body = column.Encode(p.body, col, from, to)
	}
	for i := from; i < to; i++ {
		p.hashes = append(p.hashes, step.Change.Keys.Hash(i))
	}
	c.Size, c.CRC, c.rows = int64(len(p.body))-c.Offset, wire.Update(c.CRC, p.body[start:]), c.rows+to-from
	c.general = c.general || !step.Divisible()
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
