package freshet_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

// A note has words that no other has, and a few that many have.
type note struct {
	ID   int64
	Text string
}

// smallBudget is a tenth of what the text index of the notes takes in memory.
const notes, smallBudget = 8000, 1 << 20

func someNotes() (rows []note) {
	for id := range int64(notes) {
		text := strings.Repeat("common ", int(id%3))
		for word := range 8 {
			text += fmt.Sprintf("w%dx%d ", id, word)
		}
		rows = append(rows, note{id, text + fmt.Sprint("group", id%7)})
	}
	return rows
}

// A notebook is a table of notes, a tenth of which are dead.
type notebook struct {
	*testing.T
	*freshet.Table
	db *freshet.DB
}

func openNotebook(t *testing.T, st store.Store, opts ...freshet.Option) notebook {
	db := dbtest.Open(t, st, opts...)
	return notebook{t, dbtest.Must(db.Table("notes")), db}
}

// newNotebook has one generation, and no index yet.
func newNotebook(t *testing.T, st store.Store, opts ...freshet.Option) notebook {
	db := dbtest.Open(t, st)
	table := dbtest.Must(db.EnsureTable(t.Context(), "notes", freshet.TableSpec{Schema: dbtest.Must(freshet.SchemaOf[note]()), Key: []string{"id"}}))
	check(t, freshet.UpsertStructs(t.Context(), table, someNotes()))
	check(t, errors.Join(db.Flush(t.Context()), errorOf(table.DeleteWhere(t.Context(), "id < ?", notes/10)), db.Flush(t.Context())))
	check(t, db.Close())
	return openNotebook(t, st, opts...)
}

func (n notebook) addIndexes(opts ...freshet.IndexOption) {
	check(n.T, n.Alter(n.Context(), freshet.AddIndex(freshet.TextIndex("text", opts...)), freshet.AddIndex(freshet.OrderedIndex("text"))))
}

// answers returns those of some searches and a filter, with the scores.
func (n notebook) answers() (all string) {
	for _, m := range []freshet.Match{{Text: "w3x1"}, {Text: "w900x1 w7999x7 common"}, {Text: "group3 common"}, {Query: `"common common" w79* -group1`}} {
		m.K, m.Where, m.Columns = 5, "id <> 900", []string{"id"}
		hits, err := n.SearchText(n.Context(), m)
		check(n.T, err)
		all += show(hits) + "\n"
	}
	return all + fmt.Sprint(dbtest.Must(n.Count(n.Context(), freshet.Query{Where: "text BETWEEN 'w799' AND 'w8'"})))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only demotes what pools hold
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// indexFiles returns the contents of a store's indexes, oldest first.
func indexFiles(t *testing.T, st store.Store) (files [][]byte) {
	objects := dbtest.Must(st.List(t.Context(), ""))
	slices.SortFunc(objects, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) })
	for _, o := range objects {
		if strings.HasSuffix(o.Name, manifest.ExtIndex) {
			files = append(files, dbtest.Must(st.Get(t.Context(), o.Name)))
		}
	}
	return files
}

func TestIndexesLargerThanTheBudget(t *testing.T) {
	t.Run("plain", func(t *testing.T) { checkLargerThanTheBudget(t) })
	t.Run("english", func(t *testing.T) { checkLargerThanTheBudget(t, freshet.WithLanguage("english")) })
}

func checkLargerThanTheBudget(t *testing.T, opts ...freshet.IndexOption) {
	roomyStore := store.NewMemory()
	roomy := newNotebook(t, roomyStore)
	roomy.addIndexes(opts...)
	check(t, roomy.db.WaitForIndexes(t.Context()))
	want, small := roomy.answers(), freshet.WithMemoryBudget(smallBudget)

	for name, st := range map[string]store.Store{"disk": store.NewLocal(t.TempDir()), "objects": dbtest.NewObjectStore()} {
		t.Run(name, func(t *testing.T) {
			within := func(what string, readers ...notebook) {
				t.Helper()
				before := liveHeap()
				for _, n := range readers {
					same(t, n.answers(), want)
				}
				if held := liveHeap() - before; held > smallBudget {
					t.Errorf("searches %s hold %d bytes, under a budget of %d", what, held, smallBudget)
				}
				runtime.KeepAlive(readers)
			}
			n := newNotebook(t, st, small)
			n.addIndexes(opts...)
			check(t, n.db.CreateTag(t.Context(), "unindexed"))
			within("with no index", n)
			within("of a follower", openNotebook(t, st, small, dbtest.ReadOnly))

			check(t, n.db.WaitForIndexes(t.Context()))
			if !slices.EqualFunc(indexFiles(t, st), indexFiles(t, roomyStore), bytes.Equal) {
				t.Error("the files differ from those that are made in memory")
			}
			within("of stored indexes", n)
			var snapshots []notebook
			for range 8 {
				past := dbtest.Snapshot(t, n.db, freshet.At("unindexed"))
				snapshots = append(snapshots, notebook{T: t, Table: dbtest.Must(past.Table("notes"))})
			}
			within("of snapshots", snapshots...)
		})
	}
}

func TestIndexIsStoredInLittleMemoryAndHoldsNothingUp(t *testing.T) {
	st := dbtest.NewObjectStore()
	n := newNotebook(t, st, freshet.WithMemoryBudget(smallBudget))
	n.addIndexes()
	before := liveHeap()
	held, done := st.Inject(fault.Fault{Effect: fault.Hold, Ops: fault.Upload, Name: manifest.ExtIndex}), make(chan error)
	go func() { done <- n.db.WaitForIndexes(t.Context()) }()
	<-held.Reached()
	if grown, counted := liveHeap()-before, n.db.Stats().IndexBytes; grown > 2*smallBudget || counted == 0 || counted > smallBudget/2 {
		t.Errorf("the heap has grown by %d bytes, and %d are counted", grown, counted)
	}
	check(t, errors.Join(freshet.UpsertStructs(t.Context(), n.Table, []note{{1, "again"}}), n.db.Flush(t.Context())))
	want := n.answers()
	held.Release()
	check(t, <-done)
	same(t, n.answers(), want)
}

func TestWaitForIndexesFlushesWhatItHasNoRoomFor(t *testing.T) {
	db := dbtest.Open(t, store.NewMemory(), freshet.WithMemoryBudget(smallBudget))
	table := dbtest.Must(db.EnsureTable(t.Context(), "notes", freshet.TableSpec{
		Schema: dbtest.Must(freshet.SchemaOf[note]()), Key: []string{"id"}, Indexes: []freshet.Index{freshet.TextIndex("text")},
	}))
	for _, c := range []struct{ rows, generations int }{{10, 0}, {500, 1}} {
		check(t, errors.Join(freshet.UpsertStructs(t.Context(), table, someNotes()[:c.rows]), db.WaitForIndexes(t.Context())))
		if got := db.Stats().Tables[0]; got.Indexes[0].Covered != got.Rows || got.Generations != c.generations {
			t.Errorf("after %d rows: %+v", c.rows, got)
		}
	}
}
