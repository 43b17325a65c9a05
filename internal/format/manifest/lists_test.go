package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/store"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newTable(id uint64) *Table {
	columns := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
	return &Table{ID: id, Def: must(schema.New(fmt.Sprint("t", id), schema.Spec{Schema: columns, Key: []string{"id"}}))}
}

// save stores a manifest as a commit does, in the object "m".
func save(t *testing.T, st store.Store, m *Manifest, limits *sizes.Table) {
	t.Helper()
	m.Annex(t.Context(), st, Main, limits)
	if err := st.Put(t.Context(), "m", must(m.Encode())); err != nil {
		t.Fatal(err)
	}
}

// wholly returns the stored form that a manifest would have without annexes.
func wholly(m Manifest) []byte {
	m.annexed = annexed{}
	m.Tables = append([]*Table(nil), m.Tables...) // an empty list is nil
	return must(m.Encode())
}

// churn makes a random change to a list. It mostly grows one, or else shrinks it.
func churn[T any](rng *rand.Rand, list []T, grow bool, entry T) []T {
	list = slices.Clone(list)
	switch at, dice := rng.IntN(len(list)+1), rng.IntN(20); {
	case dice == 0:
		return slices.Insert(list, at, entry)
	case dice < 6 || grow && dice < 16:
		return append(list, entry)
	default:
		return slices.Delete(list, at, min(at+1+rng.IntN(2), len(list)))
	}
}

func TestListsAreReadAsTheyWereWritten(t *testing.T) {
	middling := &sizes.Table{WholeEntries: 8, WholeItems: 16, ChangedItems: 3, AnnexRatio: 2}
	for seed, limits := range []*sizes.Table{sizes.Tiny(), middling} {
		st, rng := store.NewMemory(), rand.New(rand.NewPCG(uint64(seed), 0))
		m, deepest := &Manifest{ID: NewID(), Content: Content{Format: Format2}}, 0
		for i := range uint64(500) {
			name, grow := fmt.Sprint("n", i), i < 200
			m = m.Clone()
			m.Tables = churn(rng, m.Tables, grow, newTable(i))
			m.Pins, m.Branches = churn(rng, m.Pins, grow, &Pin{Name: name}), churn(rng, m.Branches, grow, &Branch{Name: name})
			m.Dropped, m.Writer.Held = churn(rng, m.Dropped, grow, Dir(name)), churn(rng, m.Writer.Held, grow, name)
			if len(m.Tables) > 0 {
				m.Edit(m.Tables[rng.IntN(len(m.Tables))].ID).Next.Rows++
			}
			save(t, st, m, limits)
			read := must((&Reader{Store: st}).Read(t.Context(), "m"))
			if got, want := wholly(*read), wholly(*m); !bytes.Equal(got, want) {
				t.Fatalf("version %d is read as\n%s\nand not as\n%s", i, got, want)
			}
			if deepest = max(deepest, len(m.annexed.Tables.Annexes)); rng.IntN(4) == 0 {
				m = read // as when another process commits
			}
		}
		if deepest < 3 || deepest > 7 {
			t.Errorf("the tables had up to %d annexes", deepest)
		}
		m = &Manifest{ID: m.ID, Content: Content{Format: Format2}, annexed: m.annexed}
		if save(t, st, m, limits); len(m.Annexes()) > 0 {
			t.Errorf("empty lists rest on %v", m.Annexes())
		}
	}
}

func TestFormat1HasNoAnnexes(t *testing.T) {
	st := store.NewMemory()
	newer := &Manifest{ID: NewID(), Content: Content{Format: Format2, Tables: []*Table{newTable(1), newTable(2)}}}
	save(t, st, newer, sizes.Tiny())
	old := &Manifest{ID: newer.ID, Content: newer.Content}
	old.Format = Format1
	old.RestOn(newer)
	if save(t, st, old, sizes.Tiny()); len(newer.Annexes()) == 0 || bytes.Contains(must(st.Get(t.Context(), "m")), []byte("annex")) {
		t.Errorf("format 2 rests on %v, and format 1 on %v", newer.Annexes(), old.Annexes())
	}
}

func TestNameOfAnAnnexedTableIsNotUsedTwice(t *testing.T) {
	m := &Manifest{ID: NewID(), Content: Content{Format: Format2, Tables: []*Table{newTable(1), newTable(2)}}}
	save(t, store.NewMemory(), m, sizes.Tiny())
	m.Tables = append(m.Tables, &Table{ID: 3, Def: m.Tables[0].Def})
	m.Annex(t.Context(), store.NewMemory(), Main, sizes.Tiny())
	if _, err := m.Encode(); err == nil {
		t.Error("it was encoded")
	}
}

func TestScopeFindsItsBranch(t *testing.T) {
	st, m := store.NewMemory(), &Manifest{ID: NewID(), Content: Content{Format: Format2, Tables: []*Table{newTable(1), newTable(2)}}}
	for _, name := range []string{"a", "ax", `a"b`, "<a>", "a&b", "é\u2028", "name", "a b"} {
		m.Branches = append(m.Branches, &Branch{Name: name, Dir: NewDir()})
	}
	save(t, st, m, sizes.Tiny())
	for _, b := range m.Branches {
		read := must((&Reader{Store: st, Scope: Scope{Branch: b.Name}}).Read(t.Context(), "m"))
		if !read.Has(b.Dir) || len(read.Tables) > 0 || b.Name == "ax" && len(read.Branches) > 1 {
			t.Errorf("for branch %q it read %d branches and %d tables", b.Name, len(read.Branches), len(read.Tables))
		}
	}
}

func parseAnnex[T comparable](data []byte, later []change[T]) ([]change[T], error) {
	s, err := decodeAnnex[T]("a", data, nil)
	if err != nil {
		return nil, err
	}
	return annex[T]{sheet: s}.under(later)
}

func TestOverriddenEntriesAreParsedOnlyForAnOlderVersion(t *testing.T) {
	data := must(encodeAnnex([]change[*Table]{{0, newTable(1)}, {1, newTable(2)}, {2, newTable(3)}}))
	a := annex[*Table]{sheet: must(decodeAnnex[*Table]("a", data, nil))}
	newer := entries(must(a.under([]change[*Table]{{0, nil}, {2, newTable(4)}})))
	if len(newer) != 2 || newer[1].ID != 4 || len(a.sheet.unparsed) != 2 {
		t.Fatalf("it has %d tables, and left %d unparsed", len(newer), len(a.sheet.unparsed))
	}
	if older := entries(must(a.under(nil))); len(older) != 3 || older[1] != newer[0] || older[2].ID != 3 {
		t.Errorf("the older version has %v, and the newer %v", older, newer)
	}
}

func TestAnnexOfALaterReleaseIsNoDamage(t *testing.T) {
	for _, data := range []string{"freshet-annex 2\n", "freshet-annex 1\n0 {\"marvel\":1}\n"} {
		if _, err := parseAnnex[*Pin]([]byte(data), nil); !errors.Is(err, errs.ErrInvalid) || errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("%q gives %v", data, err)
		}
	}
}

// FuzzAnnex holds what the parser accepts to being safe to weigh and check.
func FuzzAnnex(f *testing.F) {
	f.Add(must(unpack(must(encodeAnnex([]change[*Table]{{0, newTable(1)}, {4, nil}})))))
	f.Add([]byte("freshet-annex 1\n1 {}\n0 null\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		changes, err := parseAnnex[*Table](data, nil)
		if err != nil && !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("got %v", err)
		}
		weigh(changes)
		m := &Manifest{Content: Content{Tables: entries(changes)}}
		_ = m.check(m.Tables)
	})
}
