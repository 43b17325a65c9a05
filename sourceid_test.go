package freshet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
)

// identified returns a spec of int64 columns, given as names and source ids. The first is the key.
func identified(pairs ...string) freshet.TableSpec {
	var fields []arrow.Field
	for pair := range slices.Chunk(pairs, 2) {
		f := field(pair[0], i64, pair[1])
		f.Nullable = len(fields) > 0
		fields = append(fields, f)
	}
	return freshet.TableSpec{Schema: arrow.NewSchema(fields, nil), Key: pairs[:1], Evolve: true}
}

var followers = map[string]func(*rig, freshet.TableSpec) error{"Conform": (*rig).conform, "Evolve": (*rig).ensure}

func (r *rig) conform(spec freshet.TableSpec) error {
	return r.Alter(r.Context(), freshet.Conform(spec))
}

func (r *rig) ensure(spec freshet.TableSpec) error {
	_, err := r.db.EnsureTable(r.Context(), "t", spec)
	return err
}

// rigWithIDs has the row (1, 5, 6) in the columns id, a and b. The last two have the given source ids.
func rigWithIDs(t *testing.T, a, b string) *rig {
	t.Helper()
	spec := identified("id", "1", "a", a, "b", b)
	spec.Evolve = false
	r := newRig(t, spec)
	r.put("id a b", 1, 5, 6)
	return r
}

// identities gives the row's columns as name#id=value, but for one named "extra".
func (r *rig) identities() string {
	r.Helper()
	var all []string
	for _, f := range r.Schema().Fields()[1:] {
		if id, _ := f.Metadata.GetValue(freshet.SourceIDKey); f.Name != "extra" {
			all = append(all, fmt.Sprintf("%s#%s=%s", f.Name, id, r.scan(freshet.Query{Columns: []string{f.Name}})))
		}
	}
	return strings.Join(all, " ")
}

func TestSourceIDsThatAreFirstMetByName(t *testing.T) {
	for name, follow := range followers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "a", i64)})
			r.put("id a", 1, 5)
			check(t, r.db.Flush(t.Context()))
			r.put("id a", 2, 6)
			refused(t, follow(r, identified("id", "1", "a", "1")), freshet.ErrInvalid, `"id" and "a" have the same source id`)
			first := identified("id", "1", "a", "2")
			dbtest.Must(dbtest.Open(t, r.store, freshet.WithReadOnly()).EnsureTable(t.Context(), "t", first))
			check(t, follow(r, first))
			r.put("id a", 3, 7)
			check(t, follow(r, identified("key", "1", "b", "2")))
			r.inEveryLayout(func() {
				for key := range int64(3) {
					wantRow(t, r.Table, values{"key": key + 1, "b": key + 5}, key+1)
				}
			})
		})
	}
}

func TestEvolveGoesBySourceIDsWhereNamesFit(t *testing.T) {
	r := rigWithIDs(t, "2", "3")
	swapped := identified("id", "1", "b", "2", "a", "3")
	_, err := dbtest.Open(t, r.store, freshet.WithReadOnly()).EnsureTable(t.Context(), "t", swapped)
	dbtest.WantError(t, err, freshet.ErrReadOnly)
	refused(t, r.ensure(identified("id", "1", "a", "9", "b", "3")), freshet.ErrConflict, `by the source ids, its column "a"`)
	check(t, r.ensure(swapped))
	r.inEveryLayout(func() { same(t, r.identities(), "b#2=5 a#3=6") })
}

func TestASourceIDThatStoredColumnsShare(t *testing.T) {
	for name, follow := range followers {
		t.Run(name, func(t *testing.T) {
			r := rigWithIDs(t, "2", "2")
			refused(t, follow(r, identified("id", "1", "c", "2", "b", "3")), freshet.ErrConflict, `"a" and "b"`, `either may be "c"`)
			check(t, follow(r, identified("id", "", "a", "", "b", "")))
			same(t, r.identities(), "a#2=5 b#2=6")
			check(t, follow(r, identified("id", "1", "a", "2", "b", "")))
			same(t, r.identities(), "a#2=5 b#=6")
			check(t, follow(r, identified("id", "1", "c", "2", "b", "3")))
			r.inEveryLayout(func() { same(t, r.identities(), "c#2=5 b#3=6") })
		})
	}
	_, err := rigWithIDs(t, "2", "3").db.EnsureTable(t.Context(), "new", identified("id", "1", "a", "1"))
	refused(t, err, freshet.ErrInvalid, `"id" and "a" have the same source id`)
}

// What becomes of the stored columns must not depend on whether something else calls for an alteration.
func TestEvolveOverEveryMixOfNamesAndSourceIDs(t *testing.T) {
	ids := []string{"", "2", "3", "4"}
	var specs [][]string
	for _, x := range ids {
		specs = append(specs, []string{"id", "1", "a", x})
		for _, y := range ids {
			specs = append(specs, []string{"id", "1", "a", x, "b", y}, []string{"id", "1", "a", x, "c", y})
		}
	}
	for _, stored := range [][2]string{{"", ""}, {"2", ""}, {"", "2"}, {"2", "3"}, {"2", "2"}} {
		for _, spec := range specs {
			t.Run(fmt.Sprintf("%q to %q", stored, spec), func(t *testing.T) {
				plain, forced := rigWithIDs(t, stored[0], stored[1]), rigWithIDs(t, stored[0], stored[1])
				before := plain.identities()
				err := plain.ensure(identified(spec...))
				same(t, fmt.Sprint(err), fmt.Sprint(forced.ensure(identified(slices.Concat(spec, []string{"extra", ""})...))))
				after := plain.identities()
				same(t, after, forced.identities())
				if err != nil {
					kind := freshet.ErrConflict
					if len(spec) == 6 && spec[3] == spec[5] {
						kind = freshet.ErrInvalid
					}
					refused(t, err, kind, "source id")
					same(t, after, before)
					return
				}
				for pair := range slices.Chunk(spec[2:], 2) {
					want := pair[0] + "#" + pair[1] + "="
					if i := slices.Index(stored[:], pair[1]); i >= 0 && stored[0] != stored[1] {
						want += fmt.Sprint(5 + i)
					}
					if pair[1] != "" && !strings.Contains(after, want) {
						t.Errorf("%s lacks %s", after, want)
					}
				}
			})
		}
	}
}
