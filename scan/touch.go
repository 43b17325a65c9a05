package scan

import "github.com/freshet-db/freshet/internal/types/column"

// A Locator leads straight to the memory of a column. It is opaque: a generation gives
// them out, and a Source that wraps one may pass them on.
type Locator = column.Locator

// A locator is a Source that knows where the columns that are in memory lie.
// Its answers must agree with Column, which they may replace.
type locator interface {
	Locate(block, col int) *column.Locator

	// InPlace reports whether no block has to be fetched or decompressed.
	InPlace() bool
}

// touch hides the cache misses of scattered candidates, which are most of what a
// lookup by index costs, by meeting those of many steps at once. It returns how
// many of the leading steps it has dealt with.
func touch(steps []step, q *query) (n int) {
	const fewColumns = 16
	for rows := 0; n < len(steps); n++ {
		s := &steps[n]
		rows += len(s.candidates)
		if s.locator == nil || s.candidates == nil || s.target != steps[0].target || rows > touchRows {
			break
		}
	}
	if n == 0 {
		return 1
	}
	if !steps[0].proven {
		touchColumns(steps[:n], q.filter.bound.Columns(), true)
	}
	touchColumns(steps[:n], q.columns[:min(len(q.columns), fewColumns)], false)
	return n
}

// touchRows is the most candidates to touch at once.
const touchRows = 64

// touchColumns with bodies also waits for the offsets of strings, to touch their bytes.
func touchColumns(steps []step, cols []int, bodies bool) {
	var found [touchRows]*column.Locator // each step has a candidate
	for _, col := range cols {
		for i, s := range steps {
			found[i] = s.locator.Locate(s.block, col)
		}
		for i, s := range steps {
			for j := 0; found[i] != nil && j < len(s.candidates); j++ {
				found[i].Touch(int(s.candidates[j]) - s.bounds[s.block])
			}
		}
		for i, s := range steps {
			for j := 0; bodies && found[i] != nil && j < len(s.candidates); j++ {
				found[i].TouchBody(int(s.candidates[j]) - s.bounds[s.block])
			}
		}
	}
}
