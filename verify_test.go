package freshet_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/store"
)

// The tests of damage to every kind of file are in internal/catalog/backup.

func ExampleSalvage() {
	ctx, st := context.Background(), store.NewMemory()
	type stock struct {
		SKU   string
		Count int64
	}
	db, err := freshet.OpenStore(ctx, st)
	if err != nil {
		log.Fatal(err)
	}
	columns, _ := freshet.SchemaOf[stock]()
	table, err := db.EnsureTable(ctx, "stock", freshet.TableSpec{Schema: columns, Key: []string{columns.Field(0).Name}})
	if err != nil {
		log.Fatal(err)
	}
	for _, rows := range [][]stock{{{"apple", 1}, {"pear", 1}, {"plum", 1}}, {{"pear", 2}}} {
		if err := errors.Join(freshet.UpsertStructs(ctx, table, rows), db.Flush(ctx)); err != nil {
			log.Fatal(err)
		}
	}
	if err := db.Close(); err != nil {
		log.Fatal(err)
	}

	// The newer generation goes missing.
	objects, _ := st.List(ctx, "")
	var newest string
	for _, o := range objects {
		if path.Ext(o.Name) == ".arrow" {
			newest = max(newest, o.Name)
		}
	}
	_ = st.Delete(ctx, newest)

	checked, err := freshet.Verify(ctx, st)
	fmt.Println(errors.Is(err, freshet.ErrCorrupt), checked.Damage[0].Object == newest, checked.Damage[0].Reason)

	// The pear is lost. Its old count does not come back.
	saved, err := freshet.Salvage(ctx, st, store.NewMemory())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("kept %d rows; table %q lost %d\n", saved.Rows, saved.Lost[0].Table, saved.Lost[0].Rows)
	// Output:
	// true true it is missing
	// kept 2 rows; table "stock" lost 1
}
