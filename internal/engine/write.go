package engine

import (
	"errors"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// An OpKind is a kind of operation.
type OpKind uint8

// The kinds. The first three take rows.
const (
	Upsert      = OpKind(schema.Upsert)
	Patch       = OpKind(schema.Patch)
	Delete      = OpKind(schema.Delete)
	DeleteWhere = Delete + 1
	Truncate    = Delete + 2
)

// A TableRef names a table for as long as it is not dropped.
type TableRef struct {
	ID   uint64
	Name string
}

// In returns the number of the table in a layout.
func (t TableRef) In(l *snapshot.Layout) (int, error) {
	if i, ok := l.Index(t.ID); ok {
		return i, nil
	}
	return 0, errs.New(errs.ErrNotFound, "table %q has been dropped", t.Name)
}

// An Op is one operation of a write.
type Op struct {
	Kind  OpKind
	Table TableRef
	Rows  arrow.RecordBatch
	Where string
	Args  []any
}

// A Result says what became of a write. freshet.Result documents the fields.
type Result struct {
	Duplicate              bool
	Late, Missing, Deleted int
}

// A write is a batch on its way. Its memory is reused.
type write struct {
	ops         []Op
	changes     []record.Change // for each op, as far as it is known before its turn
	independent bool            // no op depends on stored rows, so changes is complete
	record      []byte
	began       time.Time
}

var writes = sync.Pool{New: func() any { return new(write) }}

func (w *write) recycle() {
	if cap(w.record) > 4<<20 {
		return
	}
	clear(w.ops)
	for i := range w.changes {
		w.changes[i] = record.Change{Keys: w.changes[i].Keys}
	}
	writes.Put(w)
}

// prepare validates a write, and does all for it that needs no lock.
func (w *write) prepare(l *snapshot.Layout, now func() time.Time) error {
	if len(w.ops) > cap(w.changes) {
		w.changes = make([]record.Change, len(w.ops))
	}
	w.changes, w.independent, w.record = w.changes[:len(w.ops)], true, w.record[:0]
	size := 0
	for i, op := range w.ops {
		at, err := op.Table.In(l)
		if err != nil {
			return err
		}
		c := &w.changes[i]
		*c = record.Change{Table: op.Table.ID, Def: l.Tables[at].Def, Keys: c.Keys}
		c.Keys.Reset()
		w.independent = w.independent && independent(op.Kind, c.Def)
		if op.Kind > Delete {
			continue
		}
		if c.Cols, err = Bind(c.Def, i, op); err != nil {
			return err
		}
		c.SetKeys(l.Manifest.Hasher, c.Cols)
		if op.Kind == Delete {
			c.SetDeletes(c.Cols, now())
		}
		if op.Kind != Patch {
			size += c.Size()
		}
		if size > limits.BatchBytes {
			return errTooLarge(size)
		}
	}
	if w.independent {
		for i := range w.changes {
			w.record = w.changes[i].Append(w.record)
		}
	}
	return nil
}

// independent reports whether an operation's effect is known without a lookup.
func independent(kind OpKind, def *schema.Table) bool {
	return (kind == Upsert || kind == Delete) && def.OrderBy < 0
}

func errTooLarge(size int) error {
	return errs.Invalid("the batch takes at least %d bytes, over the limit of %d; split it", size, limits.BatchBytes)
}

// Bind validates the rows of operation i of a batch.
func Bind(def *schema.Table, i int, op Op) ([]arrow.ArrayData, error) {
	if op.Rows == nil {
		return nil, errs.Invalid("operation %d on table %q has a nil batch", i, def.Name)
	}
	cols, err := def.Bind(schema.Op(op.Kind), op.Rows)
	if rowErr, ok := errors.AsType[*errs.RowError](err); ok {
		rowErr.Op = i
	}
	return cols, err
}

// Detach returns op with a checked copy of its rows, so that the caller may reuse them.
func Detach(def *schema.Table, i int, op Op) (Op, error) {
	cols, err := Bind(def, i, op)
	if err != nil {
		return op, err
	}
	op.Rows = column.Copy(def.Arrow(), cols)
	return op, nil
}
