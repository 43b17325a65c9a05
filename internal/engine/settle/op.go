package settle

import (
	"errors"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Kind is a kind of operation.
type Kind uint8

// The kinds. The first three take rows.
const (
	Upsert      = Kind(schema.Upsert)
	Patch       = Kind(schema.Patch)
	Delete      = Kind(schema.Delete)
	DeleteWhere = Delete + 1
	Truncate    = Delete + 2
)

// An Op is one operation of a write.
type Op struct {
	Kind  Kind
	Table snapshot.TableRef
	Rows  arrow.RecordBatch
	Where string
	Args  []any
}

// Keyed reports whether the operation names its keys, and so takes rows.
func (op Op) Keyed() bool { return op.Kind <= Delete }

// A Result says what became of a write. freshet.Result documents the fields.
type Result struct {
	Duplicate              bool
	Late, Missing, Deleted int
}

// Add adds the counts of another result, or with a sign of -1 takes them away.
func (r *Result) Add(sign int, other Result) {
	r.Late += sign * other.Late
	r.Missing += sign * other.Missing
	r.Deleted += sign * other.Deleted
}

// A Step is an operation that has been checked against its table.
type Step struct {
	Op
	// Change is what it would write if nothing were stored.
	Change record.Change
}

// Prepare checks the step, which is operation i of its batch, and sets its change. It
// reuses the memory of the last one.
func (s *Step) Prepare(t *snapshot.Table, i int, now func() time.Time) (err error) {
	c := &s.Change
	*c = record.Change{Table: t.ID, Def: t.Def, Keys: c.Keys}
	c.Keys.Reset()
	if !s.Keyed() {
		return nil
	}
	if c.Cols, err = bind(t.Def, i, s.Op); err != nil {
		return err
	}
	c.SetKeys(t.Hasher, c.Cols)
	if s.Kind == Delete {
		c.SetDeletes(c.Cols, now())
	}
	return nil
}

// Independent reports whether the step's change is its effect, whatever is stored.
func (s *Step) Independent() bool {
	return (s.Kind == Upsert || s.Kind == Delete) && s.Change.Def.OrderBy < 0
}

// CheckFilter refuses a DeleteWhere with no filter, which is operation i of its batch.
func CheckFilter(op Op, i int) error {
	if op.Kind == DeleteWhere && strings.TrimSpace(op.Where) == "" {
		return errs.Invalid("operation %d deletes by an empty filter; truncate the table to delete every row", i)
	}
	return nil
}

// TooLarge returns the error for a batch that is over the limit.
func TooLarge(size int) error {
	return errs.Invalid("the batch takes at least %d bytes, over the limit of %d; split it", size, limits.BatchBytes)
}

// bind validates the rows of operation i of a batch.
func bind(def *schema.Table, i int, op Op) ([]arrow.ArrayData, error) {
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
	cols, err := bind(def, i, op)
	if err != nil {
		return op, err
	}
	op.Rows = column.Copy(def.Arrow(), cols)
	return op, nil
}

// Columns returns those of a keyed step's rows that it uses, as [schema.Table.Bind] does.
func (s *Step) Columns() ([]arrow.ArrayData, error) {
	if s.Change.Cols != nil {
		return s.Change.Cols, nil
	}
	return bind(s.Change.Def, 0, s.Op)
}
