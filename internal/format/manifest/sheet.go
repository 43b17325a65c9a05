package manifest

import (
	"runtime"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
)

// A sheet is the changes of an annex, in memory. Parsing is most of what an open costs, and later
// changes override up to half of a list's, so an entry is parsed only when it first shows
// through them. The manifests that rest on an annex share its sheet, and so its entries.
type sheet[T comparable] struct {
	mu       sync.Mutex
	changes  []change[T]
	unparsed map[int][]byte // the JSON of the changes whose entries are not filled in yet
}

// under returns, in a new slice, the changes that have the effect of the annex and then later.
func (a annex[T]) under(later []change[T]) ([]change[T], error) {
	s := a.sheet
	s.mu.Lock()
	defer s.mu.Unlock()
	var showing []int
	for i, rest := 0, later; i < len(s.changes); i++ {
		slot := s.changes[i].Slot
		for len(rest) > 0 && rest[0].Slot < slot {
			rest = rest[1:]
		}
		if s.unparsed[i] != nil && (len(rest) == 0 || rest[0].Slot != slot) {
			showing = append(showing, i)
		}
	}
	parsed := make([]change[T], len(showing))
	err := parallel.Crew(runtime.GOMAXPROCS(0), len(showing), func(_, i int) error {
		parsed[i].Slot = s.changes[showing[i]].Slot
		return unmarshal(a.Name, s.unparsed[showing[i]], &parsed[i].Entry)
	})
	if err != nil {
		return nil, err
	}
	if !sound(parsed) {
		return nil, errs.Corrupt(a.Name, "a table is undefined")
	}
	for i, at := range showing {
		s.changes[at] = parsed[i]
		delete(s.unparsed, at)
	}
	return overlay(s.changes, later), nil
}

// weight returns the size of the changes in items. One that is not parsed counts as one.
func (s *sheet[T]) weight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	total, _ := weigh(s.changes)
	return total
}
