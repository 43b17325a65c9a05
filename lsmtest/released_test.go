package lsmtest_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

// released is an adapter as one could be written for the first release. It declares
// AllCapabilities, and has no method that came later.
type released struct{ *reference }

func (released) Capabilities() []lsmtest.Capability { return lsmtest.AllCapabilities() }

func (released) Lacks(c lsmtest.Capability) bool { return c == lsmtest.Time || c == lsmtest.Buffered }

// onlyReleasedTables refuses a table that the first release could not have asked for.
func onlyReleasedTables(factory lsmtest.Factory) lsmtest.Factory {
	types := []lsmtest.Type{lsmtest.Int64, lsmtest.Int32, lsmtest.String, lsmtest.List, lsmtest.Vector}
	newColumn := func(c lsmtest.Column) bool { return !slices.Contains(types, c.Type) }
	newIndex := func(ix lsmtest.Index) bool { return ix.Metric != lsmtest.MetricL2 }
	return func(ctx context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		for _, t := range s.Tables {
			if t.KeepDeletes != 0 || slices.ContainsFunc(t.Columns, newColumn) || slices.ContainsFunc(t.Indexes, newIndex) {
				return nil, fmt.Errorf("got the table %+v", t)
			}
		}
		return factory(ctx, s)
	}
}

func TestReleasedAdapterMayDeclareAndRequireAllCapabilities(t *testing.T) {
	all := lsmtest.AllCapabilities()
	if len(all) != 34 || !slices.IsSorted(all) {
		t.Errorf("got %v, want the 34 of the first release in order", all)
	}
	factory := onlyReleasedTables(wrapped("", func(e *reference) released { return released{e} }))
	r, err := lsmtest.Check(t.Context(), factory, lsmtest.Config{Histories: 100, Sweeps: 1, SkipScenarios: true, Require: all})
	if err != nil || !slices.Equal(r.Ran, all) {
		t.Errorf("got %v and %v", err, r)
	}
}
