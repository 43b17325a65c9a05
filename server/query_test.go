package server_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	_ "github.com/apache/arrow-go/v18/arrow/flight/flightsql/driver"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/codes"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/server"
	"github.com/freshet-db/freshet/store"
)

type item struct {
	ID    int64
	Title string
	Price float64
	Added *time.Time
	Code  []byte
	Vec   [2]float32
}

var newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func shop(t *testing.T, items ...item) *freshet.DB {
	db := Open(t, store.NewMemory())
	table := Must(db.EnsureTable(t.Context(), "items", freshet.TableSpec{
		Schema: Must(freshet.SchemaOf[item]()), Key: []string{"id"}, Indexes: []freshet.Index{freshet.TextIndex("title")},
	}))
	Check(t, freshet.UpsertStructs(t.Context(), table, items))
	return db
}

// bulky has a result of some MiB.
func bulky(t *testing.T, mib int) *freshet.DB {
	items := make([]item, mib*16)
	for i := range items {
		items[i] = item{ID: int64(i), Code: make([]byte, 64<<10)}
	}
	return shop(t, items...)
}

func openSQL(t *testing.T, db *freshet.DB) *sql.DB {
	driver := Must(sql.Open("flightsql", "flightsql://"+serveOn(t, loopback(), db, guarded)+"?token=writes"))
	t.Cleanup(func() { driver.Close() })
	return driver
}

func TestGoDriver(t *testing.T) {
	db := openSQL(t, shop(t,
		item{1, "replaced shoes", 1, &newYear, []byte{1}, [2]float32{5, 5}},
		item{1, "red hat", 10, &newYear, []byte{1}, [2]float32{0, 0}},
		item{2, "it's shoes", 20.5, new(newYear.Add(time.Hour)), []byte{2}, [2]float32{4, 4}},
	))
	for query, arg := range map[string]any{
		"WHERE id = ?":                          2,
		"WHERE title = ?":                       "it's shoes",
		"WHERE price > ?":                       10,
		"WHERE price = ?":                       20.5,
		"WHERE added > ?":                       newYear,
		"ORDER BY id DESC LIMIT ?":              1,
		"ORDER BY distance(vec, ?) LIMIT 1":     "[5, 5]",
		"ORDER BY score(title, ?) DESC LIMIT 1": "shoe*",
	} {
		var got item
		Check(t, db.QueryRowContext(t.Context(), "SELECT id, price, added FROM items "+query, arg).Scan(&got.ID, &got.Price, &got.Added))
		same(t, fmt.Sprint(got.ID, got.Price, got.Added.Sub(newYear)), "2 20.5 1h0m0s")
	}
	same(t, Must(Must(db.ExecContext(t.Context(), "DELETE FROM items WHERE id = ?", 1)).RowsAffected()), 1)
	var left int
	Check(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM items").Scan(&left))
	same(t, left, 1)
	refused(t, db.QueryRowContext(t.Context(), "SELECT nope FROM items").Scan(&left), codes.InvalidArgument, `no column "nope"`)
	refused(t, db.QueryRowContext(t.Context(), "SELECT id FROM nope").Scan(&left), codes.NotFound, "nope")
}

func TestLargeResultsFitAStockClient(t *testing.T) {
	c := serve(t, bulky(t, 10), server.Config{})
	r := Must(c.DoGet(t.Context(), Must(c.Execute(t.Context(), "SELECT id, code FROM items ORDER BY id")).Endpoint[0].Ticket))
	rows := 0
	for ; r.Next(); rows += int(r.RecordBatch().NumRows()) {
		same(t, r.RecordBatch().Column(0).ValueStr(0), fmt.Sprint(rows))
		same(t, r.RecordBatch().NumRows() <= 16, true)
	}
	Check(t, r.Err())
	same(t, rows, 160)
}

func TestArguments(t *testing.T) {
	c := serve(t, shop(t, item{ID: 1, Title: "hat"}, item{ID: 2, Title: "shoe", Price: 0.1, Vec: [2]float32{4, 4}}), server.Config{})
	for _, a := range []struct {
		sql   string
		dt    arrow.DataType
		value string
	}{
		{"WHERE id IN ?", arrow.ListOf(arrow.PrimitiveTypes.Int32), "[2, 7, null]"},
		{"WHERE price IN ?", arrow.LargeListOf(arrow.PrimitiveTypes.Float64), "[0.1, null]"},
		{"WHERE title IN ?", arrow.ListOf(arrow.BinaryTypes.String), `["shoe"]`},
		{"WHERE title = ?", arrow.BinaryTypes.StringView, `"shoe"`},
		{"WHERE price = ?", &arrow.Decimal128Type{Precision: 5, Scale: 2}, `"0.10"`},
		{"WHERE id = 2 AND ? IS NULL", arrow.Null, "null"},
		{"ORDER BY distance(vec, ?) LIMIT 1", arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), "[3, 3]"},
		{"ORDER BY distance(vec, ?) LIMIT 1", arrow.ListOf(arrow.PrimitiveTypes.Float64), "[3, 3]"},
		{"ORDER BY distance(vec, ?) LIMIT 1", arrow.ListOf(arrow.PrimitiveTypes.Int64), "[3, 3]"},
	} {
		args := fromJSON(`[{"a": `+a.value+`}]`, arrow.Field{Name: "a", Type: a.dt, Nullable: true})
		same(t, Must(c.prepared(t.Context(), "SELECT id FROM items "+a.sql, args)), "2")
	}
	const get = "SELECT id FROM items WHERE id = ?"
	refused(t, errOf(c.query(t.Context(), get)), codes.InvalidArgument, "number of arguments is 0")
	refused(t, errOf(c.prepared(t.Context(), get, fromJSON(`[{"id": 1}, {"id": 2}]`, Field("id")))), codes.InvalidArgument, "one row")
	refused(t, errOf(c.prepared(t.Context(), get, fromJSON(`[{"a": {"id": 1}}]`, arrow.Field{Name: "a", Type: arrow.StructOf(Field("id"))}))), codes.InvalidArgument, "plain value")
}

func TestFollowersAndTags(t *testing.T) {
	OnEachStore(t, func(t *testing.T, st store.Store) {
		writer, ctx := Open(t, st), t.Context()
		Put(t, writer, "t", Rows{1: 10, 2: 20})
		Check(t, writer.CreateTag(ctx, "then"))
		follower := Open(t, st, ReadOnly)
		c := serve(t, follower, server.Config{Write: true})
		Put(t, writer, "t", Rows{1: 11})
		Put(t, writer, "later", Rows{1: 1})
		Check(t, follower.Refresh(ctx))
		same(t, Must(c.query(ctx, "SELECT * FROM t")), "2 20; 1 11")
		then := with(ctx, "freshet-at", "then")
		same(t, Must(c.query(then, "SELECT * FROM t")), "1 10; 2 20")
		refused(t, errOf(c.query(then, "SELECT * FROM later")), codes.NotFound, "later")
		refused(t, errOf(c.query(with(ctx, "freshet-at", "never"), "SELECT * FROM t")), codes.NotFound, "never")
		refused(t, errOf(c.ExecuteUpdate(ctx, "DELETE FROM t WHERE true")), codes.PermissionDenied, "")
		Check(t, follower.Close())
		refused(t, errOf(c.query(ctx, "SELECT * FROM t")), codes.Unavailable, "closed")
	})
}

func TestCatalogue(t *testing.T) {
	db, ctx := twoRows(t), t.Context()
	for _, name := range []string{"a_b", "a.b"} {
		Must(db.EnsureTable(ctx, name, freshet.TableSpec{Schema: arrow.NewSchema([]arrow.Field{Field("id"), Field("v")}, nil), Key: []string{"v", "id"}}))
	}
	c := serve(t, db, server.Config{})
	show := func(info *flight.FlightInfo, err error) string {
		return strings.ReplaceAll(Must(c.fetch(ctx, info, err)), "(null)  ", "")
	}
	for pattern, want := range map[string]string{"%": "a.b TABLE; a_b TABLE; t TABLE", "a_b": "a.b TABLE; a_b TABLE", `a\_b`: "a_b TABLE", "a.%": "a.b TABLE", "(": ""} {
		same(t, show(c.GetTables(ctx, &flightsql.GetTablesOpts{TableNameFilterPattern: &pattern})), want)
	}
	same(t, show(c.GetTables(ctx, &flightsql.GetTablesOpts{TableTypes: []string{"VIEW"}})), "")
	same(t, show(c.GetTables(ctx, &flightsql.GetTablesOpts{Catalog: new("other")})), "")
	same(t, show(c.GetDBSchemas(ctx, &flightsql.GetDBSchemasOpts{})), "(null) ")
	same(t, show(c.GetPrimaryKeys(ctx, flightsql.TableRef{Table: "a_b"})), "a_b v 1 (null); a_b id 2 (null)")
	same(t, show(c.GetImportedKeys(ctx, flightsql.TableRef{Table: "t"})), "")
	same(t, show(c.GetSqlInfo(ctx, []flightsql.SqlInfo{flightsql.SqlInfoFlightSqlServerReadOnly, 9999})), "3 [1,true]")
	same(t, show(c.GetSqlInfo(ctx, []flightsql.SqlInfo{9999})), "")
	schema := Must(flight.DeserializeSchema(Must(c.GetExecuteSchema(ctx, "SELECT v FROM t WHERE id = ?")).Schema, memory.DefaultAllocator))
	same(t, schema.Equal(arrow.NewSchema([]arrow.Field{Field("v")}, nil)), true)
}
