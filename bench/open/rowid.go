//go:build linux

package main

import (
	"fmt"
	"time"

	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/internal/base/rowid"
)

const (
	generations    = 18_243
	generationRows = 233_000
)

// idRanges returns the ranges that a manifest has for n generations. Each tenth
// has holes, so its range is longer than its rows.
func idRanges(n int) []rowid.Range {
	ranges := make([]rowid.Range, n)
	var next uint64
	for i := range ranges {
		span := uint64(generationRows)
		if i%10 == 0 {
			span += generationRows / 4
		}
		ranges[i] = rowid.Range{First: next, End: next + span}
		next += span
	}
	return ranges
}

func rowIDIndex(env measure.Env) error {
	sizes := []int{generations / 10, generations, generations * 10}
	var sides []measure.Side
	for _, n := range sizes {
		ranges := idRanges(n)
		sides = append(sides, func() (float64, error) {
			var index rowid.Index
			rate, err := measure.Repeat("row-id index", 100*time.Millisecond, func() (int, error) {
				index = rowid.NewIndex(n, func(i int) rowid.Range { return ranges[i] })
				return 1, nil
			})
			for i, r := range ranges {
				if index.Source(r.First) != i || index.Source(r.End-1) != i {
					return 0, fmt.Errorf("the index does not lead from the ids %v to generation %d", r, i)
				}
			}
			return 1 / rate, err
		})
	}
	seconds, err := measure.InTurn(env.Rounds, sides...)
	if err != nil {
		return err
	}
	t := measure.NewTable("Generations", "Building the row-id index", "Per generation", "Target", "Result")
	for i, n := range sizes {
		cells := []string{fmt.Sprint(n), measure.Millis(seconds[i]), measure.Number(1e9*seconds[i]/float64(n)) + " ns"}
		if n == generations {
			cells = append(cells, "under 20 ms", measure.Verdict(seconds[i] < 0.02))
		}
		t.Add(cells...)
	}
	t.Print()
	return nil
}
