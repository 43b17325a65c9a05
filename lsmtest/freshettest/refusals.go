package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// The kit makes only valid calls. This file makes some that Freshet must refuse, and the
// kit's next reads show whether they have left a trace.

func refused(what string, err, want error) error {
	if errors.Is(err, want) {
		return nil
	}
	// With the error itself in it, the kit could take this for an answer to its own call.
	return fmt.Errorf("%s gave %q, want %q", what, fmt.Sprint(err), want.Error())
}

// checkBadWrite tries a write to the table of op that goes wrong after its start.
func (a *adapter) checkBadWrite(ctx context.Context, op lsmtest.Op, d dice) error {
	t, err := a.db.Table(op.Table)
	if err != nil {
		return err
	}
	var b freshet.Batch
	b.Truncate(t)
	switch {
	case len(op.Rows) > 0 && d.oneIn(2):
		return a.checkBadRow(ctx, t, op, d)
	case d.oneIn(3):
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_, err = a.db.Write(ended, &b)
		return refused("a write whose context has ended", err, context.Canceled)
	}
	b.DeleteWhere(t, `"no such column" = 1`)
	b.Advance("never stored", 0, 1)
	_, err = a.db.Write(ctx, &b)
	return refused("a delete by a bad filter", err, freshet.ErrInvalid)
}

// checkBadRow spoils one value of op, and requires that the error names it.
func (a *adapter) checkBadRow(ctx context.Context, t *freshet.Table, op lsmtest.Op, d dice) error {
	spec, err := t.Spec()
	if err != nil {
		return err
	}
	op = withDefaults(spec, op)
	at := d.IntN(len(op.Rows))
	op.Rows = slices.Clone(op.Rows)
	row := maps.Clone(op.Rows[at])
	column := pick(d, slices.Sorted(maps.Keys(row))...)
	searched := slices.ContainsFunc(spec.Indexes, func(x freshet.Index) bool { return x.Column() == column })
	text, isText := row[column].(string)
	vector, isVector := row[column].([]float32)
	switch {
	case isText:
		row[column] = text + "\xc3" // the first byte of a character
	case isVector && searched:
		vector = slices.Clone(vector)
		vector[d.IntN(len(vector))] = float32(pick(d, math.NaN(), math.Inf(-1)))
		row[column] = vector
	default:
		column = kitName(pick(d, append(spec.Key, cmp.Or(spec.OrderBy, spec.Key[0]))...))
		row[column] = nil
	}
	op.Rows[at] = row
	_, err = a.writeTo(ctx, a.db, lsmtest.Batch{Ops: []lsmtest.Op{op}})
	// An operation that was cut in two counts its rows afresh.
	if bad, ok := errors.AsType[*freshet.RowError](err); !ok || kitName(bad.Column) != column || bad.Row != at && (bad.Op == 0 || bad.Row > at) {
		return fmt.Errorf("a write with %v in row %d gave %q, want an error for column %q there", row, at, fmt.Sprint(err), column)
	}
	return nil
}

// checkRefusals tries a second writer, and names that are in use or unknown.
func (a *adapter) checkRefusals(ctx context.Context) error {
	second, err := freshet.OpenStore(ctx, a.storage.store, a.options()...)
	if err == nil {
		_ = second.Close() // that it opened is the fault
	}
	problems := []error{refused("opening a second writer", err, freshet.ErrLocked)}
	_, err = a.db.Snapshot(ctx, freshet.At("no such tag"))
	problems = append(problems, refused("reading an unknown tag", err, freshet.ErrNotFound))
	for _, name := range slices.Sorted(maps.Keys(a.tags)) {
		if a.tags[name] == a.branch {
			problems = append(problems, refused("a second tag "+name, a.db.CreateTag(ctx, name), freshet.ErrConflict))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.parents)) {
		problems = append(problems, refused("a second branch "+name, a.db.CreateBranch(ctx, name), freshet.ErrConflict))
		if parent := a.parents[name]; parent != mainBranch && parent != a.branch {
			problems = append(problems, refused("deleting the parent of "+name, a.db.DeleteBranch(ctx, parent), freshet.ErrConflict))
		}
		if name != a.branch {
			problems = append(problems, a.checkStrangeCursors(ctx, a.storage.store, name))
		}
	}
	for _, name := range a.db.Tables() {
		problems = append(problems, a.checkEnsured(ctx, name))
	}
	return errors.Join(problems...)
}

// checkStrangeCursors requires that the writer and another branch or a copy take none of each
// other's cursors, and that a handle which only reads changes nothing.
func (a *adapter) checkStrangeCursors(ctx context.Context, st store.Store, branch string) error {
	other, err := a.openReadOnly(ctx, st, branch)
	if err != nil {
		return err
	}
	problems := []error{
		refused("a tag by a follower", other.CreateTag(ctx, "no such tag"), freshet.ErrReadOnly),
		refused("a collection by a follower", other.GC(ctx), freshet.ErrReadOnly),
	}
	for _, name := range a.db.Tables() {
		ours, err := a.db.Table(name)
		if theirs, absent := other.Table(name); err == nil && absent == nil { // the branch need not have it
			err = errors.Join(checkForeign(ctx, ours, theirs, branch), checkForeign(ctx, theirs, ours, a.branch))
		}
		problems = append(problems, err)
	}
	return errors.Join(append(problems, other.Close())...)
}

// checkForeign requires that a cursor of one table is refused by another.
func checkForeign(ctx context.Context, of, by *freshet.Table, branch string) error {
	cursor, err := cursorOf(ctx, of)
	if err != nil {
		return err
	}
	_, err = readFeed(ctx, by, freshet.ChangeQuery{Since: cursor})
	return refused("a cursor from elsewhere, on "+branch+",", err, freshet.ErrExpired)
}

// checkEnsured requires that a table serves a program written before its columns were
// widened, and none that has a column more.
func (a *adapter) checkEnsured(ctx context.Context, name string) error {
	spec, err := from(a.reader, name, (*freshet.Table).Spec)
	if err != nil {
		return err
	}
	fields := spec.Schema.Fields()
	for i, f := range fields {
		if types, at := a.typesOf(f); at > 0 {
			fields[i].Type = types[0]
			if value := spec.Defaults[f.Name]; value != nil {
				spec.Defaults[f.Name] = a.cell(fields[i], plain(&f, value))
			}
		}
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	if _, err := a.db.EnsureTable(ctx, name, spec); err != nil {
		return err
	}
	spec.Schema = arrow.NewSchema(append(fields, nullable("no such column", numbers.Int64)), nil)
	_, err = a.db.EnsureTable(ctx, name, spec)
	return refused("asking for table "+name+" with a column more", err, freshet.ErrConflict)
}
