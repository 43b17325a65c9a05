package index

import (
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// standIns are other indexes of a growing index's source. Whichever covers most
// serves searches, and they are dropped once the index has overtaken them.
type standIns struct {
	former atomic.Pointer[Index] // of an earlier recipe
	rough  atomic.Pointer[Index] // see Rough
}

func (s *standIns) others() [2]*Index { return [...]*Index{s.former.Load(), s.rough.Load()} }

// CanSucceed reports whether old answers the same searches as x.
func (x *Index) CanSucceed(old *Index) bool {
	return x.Spec.Succeeds(old.Spec) && arrow.TypeEqual(x.dt, old.dt)
}

// Succeed has former, which may be nil, serve until x has caught up with it.
func (x *Index) Succeed(former *Index) { x.former.Store(former) }

// Former returns the index that x succeeds, or nil.
func (x *Index) Former() *Index { return x.former.Load() }

// Rough returns a stand-in for a partitioned index, with its codes in a few large
// partitions. They are made as fast as the log takes rows.
func (x *Index) Rough() *Index {
	for {
		if rough := x.rough.Load(); rough != nil {
			return rough
		}
		x.rough.CompareAndSwap(nil, &Index{Recipe: x.Recipe, dt: x.dt, coarse: true})
	}
}

// IsRough reports whether x came from Rough.
func (x *Index) IsRough() bool { return x.coarse }

// Overshadowed reports whether x has a stand-in.
func (x *Index) Overshadowed() bool { return x.others() != [2]*Index{} }

// Serving returns the index for searches of a source of so many rows.
func (x *Index) Serving(rows int) *Index {
	best := x
	for _, other := range x.others() {
		if other != nil && other.Covered(rows) > best.Covered(rows) {
			best = other
		}
	}
	return best
}

// InMemory returns the serving index if it has begun and is not stored, and otherwise
// nil. Unlike a stored one, it may outlast its layout.
func (x *Index) InMemory() *Index {
	if best := x.Serving(math.MaxInt); best.builder() != nil {
		return best
	}
	return nil
}
