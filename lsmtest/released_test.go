package lsmtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

// released is an adapter as one could be written for the first release. It declares
// AllCapabilities, and has no method that came later.
type released struct{ *reference }

func (released) Capabilities() []lsmtest.Capability { return lsmtest.AllCapabilities() }

func (released) Lacks(c lsmtest.Capability) bool {
	return !slices.Contains(lsmtest.AllCapabilities(), c)
}

// onlyReleasedTables refuses a table that the first release could not have asked for.
func onlyReleasedTables(factory lsmtest.Factory) lsmtest.Factory {
	types := []lsmtest.Type{lsmtest.Int64, lsmtest.Int32, lsmtest.String, lsmtest.List, lsmtest.Vector}
	newColumn := func(c lsmtest.Column) bool { return !slices.Contains(types, c.Type) || c.Dim > 2 }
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

// rough is a released adapter whose search for ten rows passes over the nearest few.
type rough struct {
	released
	misses int
}

func (e rough) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	k := q.K
	if k >= 10 {
		q.K += e.misses
	}
	hits, err := e.reference.Search(ctx, q)
	return hits[max(len(hits)-k, 0):], err
}

func TestReleasedSearchFailsOnlyIfItMissesMostOfTheNearest(t *testing.T) {
	check := func(misses int) (lsmtest.Report, error) {
		factory := onlyReleasedTables(wrapped("", func(e *reference) rough { return rough{released{e}, misses} }))
		return lsmtest.Check(t.Context(), factory, lsmtest.Config{
			Histories: 1, Sweeps: -1, Shrinks: -1, SkipScenarios: true, Skip: []lsmtest.Capability{lsmtest.ExactSearch, lsmtest.Concurrent},
		})
	}
	if r, err := check(4); err != nil || r.Recall["l2"] < 0.6 || r.Recall["l2"] > 0.75 {
		t.Errorf("missing 4 of 10: got %v and %v", err, r)
	}
	_, err := check(7)
	if f, ok := errors.AsType[*lsmtest.Failure](err); !ok || f.Rule != "recall" {
		t.Errorf("missing 7 of 10: got %.300v, want a failure of recall", err)
	}
}
