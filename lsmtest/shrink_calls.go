package lsmtest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/anishathalye/porcupine"
)

// explain returns the smallest failure that it can find in calls that no order
// explains. If they also fail one at a time, that is a script. Otherwise they cannot
// be made again, so it leaves out of their record what has no part in the failure.
func (ss session) explain(ctx context.Context, seed uint64, calls []porcupine.Operation) error {
	slices.SortFunc(calls, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	s := Script{seed: seed, tables: []Table{concurrentTable}}
	for _, call := range calls {
		s.steps = append(s.steps, *call.Input.(*step))
	}
	_, err := ss.play(ctx, s, false)
	if f, ok := errors.AsType[*Failure](err); ok {
		return ss.shrinkFailure(ctx, f)
	}
	few := shrinkCalls(calls)
	return broke(ruleLinearizable, "no order explains these %d of %d calls; the rest make no difference:\n%s", len(few), len(calls), describeCalls(few))
}

// shrinkCalls makes only edits that would leave a linearizable record linearizable,
// so what it returns is proof by itself. Leaving out a write that a read has seen
// would be no such edit.
func shrinkCalls(calls []porcupine.Operation) []porcupine.Operation {
	try := func(edited []porcupine.Operation) {
		if !porcupine.CheckOperations(linearModel, edited) {
			calls = edited
		}
	}
	// From the last call back, so that the earliest proof remains.
	for i := len(calls) - 1; i >= 0; i-- {
		edited := slices.Clone(calls)
		if calls[i].Input.(*step).verb != doWrite {
			try(slices.Delete(edited, i, i+1))
			continue
		}
		got := calls[i].Output.(reply)
		got.unchecked = true
		edited[i].Output = got
		try(edited)
	}
	for before := 0; before != len(calls); {
		before = len(calls)
		for i := len(calls) - 1; i >= 0; i-- {
			if rest := slices.Delete(slices.Clone(calls), i, i+1); unseen(calls[i], rest) {
				try(rest)
			}
		}
	}
	return calls
}

// unseen reports whether w is a write that none of the other calls can have seen,
// in whatever order they took effect.
func unseen(w porcupine.Operation, others []porcupine.Operation) bool {
	s := w.Input.(*step)
	for _, op := range s.batch.Ops {
		for _, row := range op.Rows {
			sees := func(call porcupine.Operation) bool {
				return looksAt(call, row) && call.Return > w.Call && !hidden(w, row, call, others)
			}
			if slices.ContainsFunc(others, sees) {
				return false
			}
		}
	}
	return s.verb == doWrite
}

// looksAt reports whether the answer to a call depends on the key of row.
func looksAt(call porcupine.Operation, row Row) bool {
	switch s := call.Input.(*step); s.verb {
	case doGet:
		return s.key["id"] == row["id"]
	case doWrite:
		return !call.Output.(reply).unchecked && writes(call, row["id"], OpPatch) != nil
	}
	return true
}

// hidden reports whether another write must have replaced the row that w wrote,
// before the call looked.
func hidden(w porcupine.Operation, row Row, call porcupine.Operation, others []porcupine.Operation) bool {
	id, got := row["id"], call.Output.(reply).rows
	var seen Row
	if at := slices.IndexFunc(got, func(r Row) bool { return r["id"] == id }); at >= 0 {
		seen = got[at]
	}
	if len(row) > 1 && row.within(seen) {
		return false // a stale read is no use without the write that it shows
	}
	return slices.ContainsFunc(others, func(other porcupine.Operation) bool {
		put := writes(other, id, OpUpsert)
		replaces := put != nil || writes(other, id, OpDelete) != nil
		// No value is written twice, so a row that is just as it was put shows its source.
		return replaces && w.Return < other.Call && other.Return < call.Call || put != nil && put.Equal(seen)
	})
}

// writes returns the row of a kind that a call writes to a key, or nil.
func writes(call porcupine.Operation, id any, kind OpKind) Row {
	for _, op := range call.Input.(*step).batch.Ops {
		if at := slices.IndexFunc(op.Rows, func(r Row) bool { return r["id"] == id }); at >= 0 && op.Kind == kind {
			return op.Rows[at]
		}
	}
	return nil
}
