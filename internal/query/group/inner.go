package group

import (
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// This file has what the innermost loops are made of.

// at is &s[i] without the check, which would be a third of their instructions. Their rows lie in arrays
// whose lengths and offsets were checked when they were read, and their groups have been made room for.
func at[T any, I uint32 | uint64](s []T, i I) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(s)), uintptr(i)*unsafe.Sizeof(s[0])))
}

// step is the rows between two calls of readAhead. Their cache lines are few enough to be on their way at once.
const step = 64

// readAhead starts to load what lies a little after s[first:last], unless the rows are too sparse for that to pay.
// Left to itself, the processor waits for memory and computes in turn.
func readAhead[T any](s []T, first, last uint32) {
	const lead, most = 2048, 4096 // bytes
	size := int(unsafe.Sizeof(s[0]))
	if from, to := int(first)+lead/size, int(last)+1+lead/size; to <= len(s) && (to-from)*size <= most {
		kernel.Prefetch(s[from:to])
	}
}
