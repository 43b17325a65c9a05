package snapshot

import (
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/manifest"
)

// A directory numbers the first tables of a layout, and the few after them are searched.
// So layouts can share one, even while tables are being added.
type directory struct {
	listed int
	byID   map[uint64]int
	byName map[string]int
}

// directoryOf returns a directory of some tables, which is l's if that serves.
func (l *Layout) directoryOf(tables []*manifest.Table) directory {
	same := func(a, b *manifest.Table) bool { return a == b || a.ID == b.ID && a.Def.Name == b.Def.Name }
	if n := l.listed; n <= len(tables) && len(tables) <= n+l.env.Sizes.UnlistedTables && slices.EqualFunc(l.Manifest.Tables[:n], tables[:n], same) {
		return l.directory
	}
	d := directory{len(tables), make(map[uint64]int, len(tables)), make(map[string]int, len(tables))}
	for i, t := range tables {
		d.byID[t.ID], d.byName[t.Def.Name] = i, i
	}
	return d
}

// Index returns the number of the table with an id.
func (l *Layout) Index(id uint64) (int, bool) {
	if i, ok := l.byID[id]; ok {
		return i, true
	}
	return l.unlisted(func(t *manifest.Table) bool { return t.ID == id })
}

// Named returns the number of the table with a name, or errs.ErrNotFound.
func (l *Layout) Named(name string) (int, error) {
	i, ok := l.byName[name]
	if !ok {
		i, ok = l.unlisted(func(t *manifest.Table) bool { return t.Def.Name == name })
	}
	if !ok {
		return 0, errs.New(errs.ErrNotFound, "there is no table %q", name)
	}
	return i, nil
}

func (l *Layout) unlisted(is func(*manifest.Table) bool) (int, bool) {
	if i := slices.IndexFunc(l.Manifest.Tables[l.listed:], is); i >= 0 {
		return l.listed + i, true
	}
	return 0, false
}

// locate is Index for table i of another manifest. Most are the very same in l, which is quick to see.
func (l *Layout) locate(t *manifest.Table, i int) (int, bool) {
	if i < len(l.Tables) && l.Manifest.Tables[i] == t {
		return i, true
	}
	return l.Index(t.ID)
}

// A TableRef names a table for as long as it is not dropped.
type TableRef struct {
	ID   uint64
	Name string
}

// In returns the number of the table in a layout.
func (t TableRef) In(l *Layout) (int, error) {
	if i, ok := l.Index(t.ID); ok {
		return i, nil
	}
	return 0, errs.New(errs.ErrNotFound, "table %q has been dropped", t.Name)
}
