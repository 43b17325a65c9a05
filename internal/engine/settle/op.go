package settle

import (
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Kind is a kind of operation.
type Kind uint8

// The kinds. Those before DeleteWhere take rows.
const (
	Upsert Kind = iota
	Patch
	Delete
	Move    // a Patch of one row, which it takes from another key
	Replace // an Upsert that is all the rows under a prefix
	Require
	RequireAbsent
	DeleteWhere
	Expire // a DeleteWhere of the rows that have expired
	Truncate
	Define // creates, alters or drops the table
)

// bindings has the columns that the rows of each kind need.
var bindings = [DeleteWhere]schema.Op{schema.Upsert, schema.Patch, schema.Delete, schema.Patch, schema.Upsert, schema.Keys, schema.Keys}

// An Op is one operation of a write.
type Op struct {
	Kind  Kind
	Table snapshot.TableRef
	Rows  arrow.RecordBatch
	// Where and Args are the filter of a DeleteWhere or a Require.
	Where string
	Args  []any
	// Key is the one that a Move takes its row from, or the prefix of a Replace, which in a
	// table with an ordering column has a Rank too.
	Key  []byte
	Rank int64
	// Def is the definition that Key is encoded under, or that a Define replaces by Next.
	// Either is nil where there is no table.
	Def, Next *schema.Table
	// Until, if it is set, is the time by which the rows of an Expire have expired, in place of the present.
	Until time.Time
	// Number is that of the call which added the operation to its batch, for errors.
	Number int
}

// Keyed reports whether the operation names its keys, and so takes rows.
func (op Op) Keyed() bool { return op.Kind < DeleteWhere }

// Divisible reports whether a keyed operation does to each of its keys what it would do to that one alone.
func (op Op) Divisible() bool { return op.Keyed() && op.Kind != Move && op.Kind != Replace }

// Redefinition returns the operations that take a table from one definition to the next.
// Rows that have expired are deleted before their expiry changes, or a longer one would bring them back.
func Redefinition(def, next *schema.Table) (ops []Op) {
	if def != nil && next != nil && def.ExpiresBy() >= 0 && def.Expiry != next.Expiry {
		ops = append(ops, Op{Kind: Expire})
	}
	return append(ops, Op{Kind: Define, Def: def, Next: next})
}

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

// TooLarge returns the error for a batch that is over the limit.
func TooLarge(size int) error {
	return errs.Invalid("the batch takes at least %d bytes, over the limit of %d; split it, or make a bulk write", size, limits.BatchBytes)
}

// bind validates the rows of a keyed operation.
func (op Op) bind(def *schema.Table) ([]arrow.ArrayData, error) {
	if op.Rows == nil {
		return nil, errs.Invalid("operation %d on table %q has a nil batch", op.Number, def.Name)
	}
	cols, err := def.Bind(bindings[op.Kind], op.Rows)
	if rowErr, ok := errors.AsType[*errs.RowError](err); ok {
		rowErr.Op = op.Number
	}
	return cols, err
}

// Detach returns a keyed operation with a checked copy of its rows, so that the caller may reuse them.
func (op Op) Detach(def *schema.Table) (Op, error) {
	cols, err := op.bind(def)
	if err != nil {
		return op, err
	}
	op.Rows = column.Copy(def.Arrow(), cols)
	return op, nil
}
