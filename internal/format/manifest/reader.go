package manifest

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
)

// maxFetched bounds the annexes that a Reader remembers. It then starts afresh, which costs
// little, since manifests that are read together rest on much the same ones.
const maxFetched = 256

// A Scope is what a reader can do without, so that it need not fetch or parse that. The zero
// Scope is everything. A manifest that was read under any other must not be built on.
type Scope struct {
	// NoTables does without the tables.
	NoTables bool
	// Branch, if set, does without every list, but for the branch of this name.
	Branch string
}

func (s Scope) wants(list int) bool {
	return (list != tablesList || !s.NoTables) && (list == branchesList || s.Branch == "")
}

// text returns a part of the JSON of every wanted entry. It stops short of any character
// that may be escaped.
func (s Scope) text() []byte {
	if end := strings.IndexFunc(s.Branch, func(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"\<>&`, r) }); end >= 0 {
		return []byte(s.Branch[:end])
	}
	if s.Branch == "" {
		return nil
	}
	return []byte(s.Branch + `"`)
}

// A Reader reads manifests with their annexes. It fetches none of those twice, so the
// manifests share the entries that they have in common. It is safe for concurrent use.
type Reader struct {
	Store store.Store
	Scope Scope
	// Known are manifests whose annexes need not be fetched. Their scope is no narrower.
	Known []*Manifest

	mu      sync.Mutex
	fetched map[blob.File]*budget.Slot[any]
}

// Read returns the manifest that an object holds.
func (r *Reader) Read(ctx context.Context, name string) (*Manifest, error) {
	data, err := r.Store.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	m, err := Decode(name, data)
	if err == nil {
		err = r.Complete(ctx, name, m)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Complete fills in the long lists of what Decode made of an object, in one round trip at most.
func (r *Reader) Complete(ctx context.Context, name string, m *Manifest) error {
	var loads []func(context.Context) error
	for i, l := range m.lists() {
		if len(l.files()) > 0 && r.Scope.wants(i) {
			loads = append(loads, func(ctx context.Context) error { return l.load(ctx, r, i) })
		}
	}
	if err := parallel.All(ctx, loads...); err != nil || len(loads) == 0 {
		return err
	}
	if err := m.check(m.Tables); err != nil {
		return errs.Corrupt(name, "%v", err)
	}
	return nil
}

// load fills in a list, which has the given number in a manifest.
func (l list[T]) load(ctx context.Context, r *Reader, number int) error {
	err := parallel.Requests(ctx, len(l.Annexes), func(ctx context.Context, i int) (err error) {
		l.Annexes[i].sheet, err = readAnnex[T](ctx, r, number, l.Annexes[i].File)
		return err
	})
	if err != nil {
		return err
	}
	changes := l.Changes
	for _, a := range slices.Backward(l.Annexes) {
		if changes, err = a.under(changes); err != nil {
			return err
		}
	}
	l.slots = slices.DeleteFunc(changes, change[T].empties)
	*l.values = entries(l.slots)
	return nil
}

func readAnnex[T comparable](ctx context.Context, r *Reader, number int, f blob.File) (*sheet[T], error) {
	for _, m := range r.Known {
		for _, a := range m.lists()[number].(list[T]).Annexes {
			if a.File == f {
				return a.sheet, nil
			}
		}
	}
	loaded, err := r.slot(f).Load(ctx, nil, func() (any, int, error) {
		data, err := fetchAnnex(ctx, r.Store, f)
		if err != nil {
			return nil, 0, err
		}
		s, err := decodeAnnex[T](f.Name, data, r.Scope.text())
		return s, 0, err
	})
	s, ok := loaded.(*sheet[T])
	if err == nil && !ok {
		err = errs.Corrupt(f.Name, "it is named as a part of two lists")
	}
	return s, err
}

func (r *Reader) slot(f blob.File) *budget.Slot[any] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fetched[f] == nil {
		if r.fetched == nil || len(r.fetched) == maxFetched {
			r.fetched = map[blob.File]*budget.Slot[any]{}
		}
		r.fetched[f] = new(budget.Slot[any])
	}
	return r.fetched[f]
}
