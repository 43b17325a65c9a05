package manifest

import (
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// This file keeps a commit from costing what the database has, rather than what it changes.
//
// A short list is stored whole in each version. A long one is a small log-structured tree:
// its older changes lie in a few annexes, each several times the size of the next, and the
// version has their names and the changes since. So n changes write O(n log n) bytes in
// all, and a reader fetches every annex in one round trip.
//
// An annex is no version, so it plays no part in finding the head. Its name is never used
// again, and whoever names it has its checksum. A version rests only on annexes of its
// parent and on new ones, so collection can treat them as it does data files.

// annexed has the stacks of a manifest's long lists.
type annexed struct {
	Tables   stack[*Table]  `json:"tables,omitzero"`
	Pins     stack[*Pin]    `json:"pins,omitzero"`
	Branches stack[*Branch] `json:"branches,omitzero"`
	Dropped  stack[Dir]     `json:"dropped,omitzero"`
	Held     stack[string]  `json:"held,omitzero"`
}

// A stack is the stored form of a long list. A list that is stored whole has the zero one.
// Versions share its slices.
type stack[T comparable] struct {
	Annexes []annex[T]  `json:"annexes"` // oldest first
	Changes []change[T] `json:"changes,omitempty"`

	slots []change[T] // what they come to
}

// A list is one of a manifest's, with its stack.
type list[T comparable] struct {
	values *[]T
	*stack[T]
}

// anyList is a list of any T.
type anyList interface {
	record()
	omit()
	due(*sizes.Table) bool
	restack(limits *sizes.Table, put func(data []byte) (blob.File, error))
	files() []blob.File
	wellFormed(format int) bool
	load(ctx context.Context, r *Reader, number int) error
}

// The numbers of the lists that a Scope names.
const (
	tablesList = iota
	branchesList
)

func (m *Manifest) lists() []anyList {
	return []anyList{
		tablesList:   list[*Table]{&m.Tables, &m.annexed.Tables},
		branchesList: list[*Branch]{&m.Branches, &m.annexed.Branches},
		list[*Pin]{&m.Pins, &m.annexed.Pins},
		list[Dir]{&m.Dropped, &m.annexed.Dropped},
		list[string]{&m.Writer.Held, &m.annexed.Held},
	}
}

// Annex is for a manifest that is about to be stored in a branch. It moves into new annexes
// whatever the manifest would have too much of, and returns their objects.
//
// It cannot fail, so a full disk never stops a small commit: what it could not store stays in the manifest.
func (m *Manifest) Annex(ctx context.Context, st store.Store, dir Dir, limits *sizes.Table) (made []blob.File) {
	if m.Format < Format2 || m.checkChanges() != nil { // Encode reports that
		return nil
	}
	for _, l := range m.lists() {
		l.record()
		if !l.due(limits) {
			continue
		}
		l.restack(limits, func(data []byte) (blob.File, error) {
			f, err := putAnnex(ctx, st, dir.annex(m.Version), data)
			made = append(made, f, twin(f))
			return f, err
		})
	}
	return made
}

// RestOn lets a new manifest share the annexes of another's tables, from which its own
// come. Something must keep those for as long as it lasts, as the pin of a fork does.
func (m *Manifest) RestOn(other *Manifest) {
	if m.Format >= Format2 {
		m.annexed.Tables = other.annexed.Tables
	}
}

// Annexes returns the objects that the manifest rests on.
func (m *Manifest) Annexes() (files []blob.File) {
	for _, l := range m.lists() {
		files = append(files, l.files()...)
	}
	return files
}

func (l list[T]) files() (files []blob.File) {
	for _, a := range l.Annexes {
		files = append(files, a.File, twin(a.File))
	}
	return files
}

func (s *stack[T]) whole() bool { return len(s.Annexes) == 0 }

// record brings the stack up to date with the list.
func (l list[T]) record() {
	if l.whole() {
		return
	}
	if changes := diff(l.slots, *l.values); len(changes) > 0 {
		l.Changes, l.slots = overlay(l.Changes, changes), apply(l.slots, changes)
	}
}

// omit empties a list that its stack stands for.
func (l list[T]) omit() {
	if !l.whole() {
		*l.values = nil
	}
}

// short reports whether the list may be stored whole.
func (l list[T]) short(limits *sizes.Table) bool {
	return len(*l.values) <= limits.WholeEntries && !exceeds(diff(nil, *l.values), limits.WholeItems)
}

// wasteful reports whether most of the stored changes have been overridden.
func (l list[T]) wasteful() bool {
	stored := len(l.Changes)
	for _, a := range l.Annexes {
		stored += len(a.sheet.changes)
	}
	return stored > 2*len(l.slots)
}

// due reports whether the list calls for restack.
func (l list[T]) due(limits *sizes.Table) bool {
	if l.whole() {
		return !l.short(limits)
	}
	return exceeds(l.Changes, limits.ChangedItems) || l.wasteful()
}

// restack moves the changes into a new annex, along with the annexes that are not much larger.
// A list that has become short needs none. If put fails, it leaves the stack as it was.
func (l list[T]) restack(limits *sizes.Table, put func([]byte) (blob.File, error)) {
	kept, changes, slots := l.Annexes, l.Changes, l.slots
	for len(kept) > 0 {
		last := kept[len(kept)-1]
		newer, _ := weigh(changes)
		if last.sheet.weight() > limits.AnnexRatio*newer && !l.wasteful() {
			break
		}
		merged, err := last.under(changes)
		if err != nil {
			return // cannot be: all that shows was parsed when the list was read
		}
		kept, changes = kept[:len(kept)-1], merged
	}
	if len(kept) == 0 {
		if l.short(limits) {
			*l.stack = stack[T]{}
			return
		}
		slots = diff(nil, *l.values)
		changes = slots
	}
	data, err := encodeAnnex(changes)
	if err != nil {
		return // Encode meets it too
	}
	if f, err := put(data); err == nil {
		*l.stack = stack[T]{Annexes: append(slices.Clip(kept), annex[T]{f, &sheet[T]{changes: changes}}), slots: slots}
	}
}
