package settle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/scan"
)

// A ConditionError names a key for which a condition of a batch does not hold.
type ConditionError struct {
	Table string
	Op    int   // index of the operation in its batch
	Key   []any // the values of the key columns
	cause string
}

func (e *ConditionError) Error() string {
	return fmt.Sprintf("table %q, operation %d: key %.200s %s; nothing was written", e.Table, e.Op, fmt.Sprintf("%#v", e.Key)[len("[]interface {}"):], e.cause)
}

// Unwrap returns errs.ErrConflict.
func (e *ConditionError) Unwrap() error { return errs.ErrConflict }

// condition returns the filter of a Require, which is nil if any row will do.
func (s *Step) condition() (*scan.Filter, error) {
	return scan.Compile(s.Change.Def.Arrow(), s.Where, s.Args...)
}

// require returns a *ConditionError unless each key of a step has a row that passes its filter, or
// for RequireAbsent none.
func (s *Settler) require(ctx context.Context, v snapshot.View, step *Step) error {
	fails := func(i int, cause string) error {
		key, err := v.Def.KeyValues(step.Change.Keys.Key(i))
		return cmp.Or[error](err, &ConditionError{v.Def.Name, step.Number, key, cause})
	}
	filter, err := step.condition()
	if err != nil {
		return err
	}
	entries, err := s.lookUp(ctx, v, &step.Change.Keys)
	if err != nil {
		return err
	}
	for i, e := range entries {
		expired, err := s.expired(ctx, v, e)
		switch has := e.IsRow() && !expired; {
		case err != nil:
			return err
		case has && step.Kind == RequireAbsent:
			return fails(i, "has a row")
		case !has && step.Kind == Require:
			return fails(i, "has no row")
		}
	}
	first := 0
	for refs := range slices.Chunk(scan.RowsOf(entries), v.Env.Sizes.BlockRows) {
		if filter == nil {
			break
		}
		passed, err := passing(ctx, v, filter, refs)
		if err != nil {
			return err
		}
		for i := range mask.Full(len(refs)).Minus(passed) {
			return fails(first+int(i), fmt.Sprintf("has a row that fails %.200q", step.Where))
		}
		first += len(refs)
	}
	return nil
}

// passing returns those of some rows that pass a filter.
func passing(ctx context.Context, v snapshot.View, filter *scan.Filter, refs []scan.Ref) (*scan.Mask, error) {
	arrays, err := v.Gather(ctx, filter.Columns(), refs)
	if err != nil {
		return nil, err
	}
	return scan.Eligible(ctx, gathered{filter.Columns(), arrays, len(refs)}, filter)
}

// gathered is some columns of some rows, as a [scan.Source] of one block.
type gathered struct {
	cols   []int
	arrays []arrow.Array
	rows   int
}

func (g gathered) Name() string                             { return "required rows" }
func (g gathered) Bounds() []int                            { return []int{0, g.rows} }
func (g gathered) Live(context.Context) (*scan.Mask, error) { return mask.Full(g.rows), nil }
func (g gathered) Stats(int, int) *scan.Stats               { return nil }

func (g gathered) Column(_ context.Context, _, col int) (arrow.Array, error) {
	return g.arrays[slices.Index(g.cols, col)], nil
}
