//go:build linux

package main

import (
	"fmt"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

// A bound judges a figure at both sizes. The zero bound is for one that is only reported.
type bound struct {
	text  string
	holds func(small, large float64) bool
}

func atMost(limit float64, format func(float64) string) bound {
	return bound{"at most " + format(limit), func(small, large float64) bool { return max(small, large) <= limit }}
}

// growsAtMost bounds the figure at 10 N by that at N.
func growsAtMost(factor float64) bound {
	return bound{fmt.Sprintf("grows at most %g×", factor), func(small, large float64) bool { return large <= factor*small }}
}

func mib(bytes float64) string { return measure.MiB(int64(bytes)) }

// memoryRow is the peak of anonymous memory, under a budget.
func memoryRow(budget int64) row { return row{"Peak memory", mib, atMost(float64(2*budget), mib)} }
