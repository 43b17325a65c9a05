package manifest

import "slices"

// A change sets one slot of a list. The list is the entries of its slots, in order, and
// the zero T empties a slot. Slices of changes are in order of slot, and immutable.
type change[T comparable] struct {
	Slot  uint64 `json:"slot"`
	Entry T      `json:"entry,omitzero"`
}

func (c change[T]) empties() bool {
	var none T
	return c.Entry == none
}

// diff returns the changes that turn some slots into a list. It is right for any list, and
// short for one that was made by editing, removing and appending entries.
func diff[T comparable](slots []change[T], list []T) (changes []change[T]) {
	var free uint64
	for _, old := range slots {
		free = old.Slot + 1
		switch {
		case len(list) > 0 && list[0] == old.Entry:
			list = list[1:]
		case len(list) > 0 && edits(list[0], old.Entry):
			changes, list = append(changes, change[T]{old.Slot, list[0]}), list[1:]
		default:
			changes = append(changes, change[T]{Slot: old.Slot})
		}
	}
	for i, entry := range list {
		changes = append(changes, change[T]{free + uint64(i), entry})
	}
	return changes
}

// edits reports whether an entry is a later state of another. Only tables have states.
func edits[T comparable](entry, old T) bool {
	t, ok := any(entry).(*Table)
	was, _ := any(old).(*Table)
	return ok && t.ID == was.ID && t.Def.Name == was.Def.Name
}

// overlay returns, in a new slice, the changes that have the effect of earlier and then later.
func overlay[T comparable](earlier, later []change[T]) []change[T] {
	both := make([]change[T], 0, len(earlier)+len(later))
	for _, c := range later {
		n := 0
		for n < len(earlier) && earlier[n].Slot < c.Slot {
			n++
		}
		both, earlier = append(append(both, earlier[:n]...), c), earlier[n:]
		if len(earlier) > 0 && earlier[0].Slot == c.Slot {
			earlier = earlier[1:]
		}
	}
	return append(both, earlier...)
}

// apply returns the slots that have an entry after some changes.
func apply[T comparable](slots, changes []change[T]) []change[T] {
	return slices.DeleteFunc(overlay(slots, changes), change[T].empties)
}

// entries returns those that some changes set.
func entries[T comparable](changes []change[T]) []T {
	list := make([]T, 0, len(changes))
	for _, c := range changes {
		if !c.empties() {
			list = append(list, c.Entry)
		}
	}
	return list
}

// weigh returns the size of some changes in items, of which each takes at most a few hundred
// bytes, and that of the largest among them.
func weigh[T comparable](changes []change[T]) (total, largest int) {
	for _, c := range changes {
		items := 1
		if t, ok := any(c.Entry).(*Table); ok && t != nil {
			items += len(t.Generations) + len(t.Def.Fields)/4
		}
		total, largest = total+items, max(largest, items)
	}
	return total, largest
}

// exceeds reports whether changes have more than so many items, besides their largest. That one
// may be a table that each commit changes, which an annex would only store twice.
func exceeds[T comparable](changes []change[T], items int) bool {
	total, largest := weigh(changes)
	return total-largest > items
}
