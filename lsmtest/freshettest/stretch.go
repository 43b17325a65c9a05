package freshettest

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// A stretch makes a long vector of a short one, and keeps every distance. So the kit's
// few dimensions meet the codes and kernels of hundreds. After some zeros, each value is
// divided by root and repeated root² times. Root is a power of two, so nothing is rounded.
type stretch struct{ root, zeros int }

const stretchKey, longestStretch = "freshettest:stretch", 520

func stretchOf(f arrow.Field) stretch {
	s := stretch{root: 1}
	if text, ok := f.Metadata.GetValue(stretchKey); ok {
		_, _ = fmt.Sscan(text, &s.root, &s.zeros) // vectorForm wrote it
	}
	return s
}

func (s stretch) length(dimension int) int { return s.zeros + dimension*s.root*s.root }
func (s stretch) dimension(length int) int { return (length - s.zeros) / (s.root * s.root) }

func (s stretch) apply(short []float32) []float32 {
	if s.root == 1 {
		return short
	}
	long := make([]float32, s.zeros, s.length(len(short)))
	for _, x := range short {
		for range s.root * s.root {
			long = append(long, x/float32(s.root))
		}
	}
	return long
}

// undo leaves a vector as it is if apply cannot have made it, so that it equals nothing.
func (s stretch) undo(long []float32) []float32 {
	if s.root == 1 {
		return long
	}
	short := make([]float32, s.dimension(len(long)))
	for i := range short {
		short[i] = long[s.length(i)] * float32(s.root)
	}
	if !slices.Equal(s.apply(short), long) {
		return long
	}
	return short
}
