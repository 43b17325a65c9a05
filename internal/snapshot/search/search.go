// Package search answers vector, text and hybrid searches over one view of a table. It chooses each
// source's index and builds the result; packages vecsearch and textindex do the ranking. It
// may extend an index in memory, and never stores one.
package search

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/schema"
)

func checkK(k int) error {
	if k < 1 || k > limits.K {
		return errs.Invalid("k is %d, and must be from 1 to %d", k, limits.K)
	}
	return nil
}

// searchColumn returns the named column, or without a name the only one that
// has an index of the kind, or failing that the only one that fits.
func searchColumn(v snapshot.View, name string, kind schema.IndexKind, fits func(arrow.DataType) bool) (int, error) {
	if name != "" {
		col, ok := v.Def.Lookup(name)
		if !ok {
			return 0, read.NoColumn(v, name)
		}
		if dt := v.Def.Fields[col].Type; !fits(dt) {
			return 0, errs.Invalid("column %q has type %s, which %s search does not take", name, dt, kind)
		}
		return col, nil
	}
	var indexed, fitting []int
	for col, f := range v.Def.Fields {
		if v.IndexOf(kind, col) >= 0 {
			indexed = append(indexed, col)
		} else if fits(f.Type) {
			fitting = append(fitting, col)
		}
	}
	if len(indexed) == 0 {
		indexed = fitting
	}
	switch len(indexed) {
	case 0:
		return 0, errs.Invalid("table %q has no column for %s search", v.Def.Name, kind)
	case 1:
		return indexed[0], nil
	default:
		return 0, errs.Invalid("table %q has %d columns for %s search; name one", v.Def.Name, len(indexed), kind)
	}
}
