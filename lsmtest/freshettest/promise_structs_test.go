package freshettest_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet"
)

// These types have the methods of database/sql, each in another way.
type (
	cents  struct{ n int64 }      // its zero value has a Value
	colour int                    // whose Value is of another kind
	note   struct{ Text *string } // it has a Value once its fields are set
	secret struct{ text string }  // and this only after a Scan
)

func (c cents) Value() (driver.Value, error)  { return c.n, nil }
func (c colour) Value() (driver.Value, error) { return fmt.Sprint("c", int(c)), nil }

func (n note) Value() (driver.Value, error) {
	if n.Text == nil {
		return nil, nil
	}
	return *n.Text, nil
}

func (s *secret) Value() (driver.Value, error) {
	if s.text == "" {
		return nil, nil
	}
	return s.text, nil
}

func (c *cents) Scan(v any) error {
	n, ok := v.(int64)
	if c.n = n; !ok {
		return fmt.Errorf("%v is no number of cents", v)
	}
	return nil
}

func (c *colour) Scan(v any) error { return errOf(fmt.Sscanf(fmt.Sprint(v), "c%d", (*int)(c))) }

func (n *note) Scan(v any) error {
	if text, ok := v.(string); ok {
		n.Text = &text
	}
	return nil
}

func (s *secret) Scan(v any) error {
	s.text, _ = v.(string)
	return nil
}

type (
	Audit struct {
		By     string
		UserID bool // hidden by the outer field
	}
	Origin  struct{ Country string }
	Loop    struct{ *Loop }
	private struct{ N int }
	tree    struct{ Children []tree }
)

type everything struct {
	UserID int
	Audit
	*Origin
	HTTPServer, Snake_Case string //nolint:revive // it is about such names
	UserIDs                []uint
	Named                  int8   `freshet:"Other Name"`
	Skipped                func() `freshet:"-"`
	unexported             int
	Small                  struct {
		A uint8
		B *uint16
		C int16
		D uint32
	}
	Score   *float32
	Half    float16.Num
	At      time.Time
	Took    time.Duration
	Months  arrow.MonthInterval
	Data    []byte
	Digest  [4]byte
	ID      uuid.UUID
	Point   [2]float32
	Halves  []float16.Num `freshet:",dim=2"`
	Counts  map[string]float64
	Maybe   sql.NullInt32
	Cents   cents
	Colour  colour
	Note    note
	Secret  secret
	Wrapped struct {
		sql.NullBool `freshet:"inner"`
		N            int32
	}
}

func checkStructs(t *testing.T) {
	s := newShop(t, true)
	schema := or(freshet.SchemaOf[*everything]())
	var got []string
	for _, f := range schema.Fields() {
		got = append(got, fmt.Sprint(f.Name, " ", f.Type, map[bool]string{true: "?"}[f.Nullable]))
	}
	s.equal("the columns", strings.Join(got, "; "), strings.Join([]string{
		"user_id int64", "by utf8", "country utf8?", "http_server utf8", "snake_case utf8", "user_ids list<item: uint64, nullable>?", "Other Name int8",
		"small " + arrow.StructOf(arrow.Field{Name: "a", Type: numbers.Uint8}, field("b", numbers.Uint16), arrow.Field{Name: "c", Type: numbers.Int16}, arrow.Field{Name: "d", Type: numbers.Uint32}).String(),
		"score float32?", "half float16", "at timestamp[ns, tz=UTC]", "took duration[ns]", "months month_interval", "data binary?",
		"digest fixed_size_binary[4]", "id fixed_size_binary[16]", "point fixed_size_list<item: float32, nullable>[2]",
		"halves fixed_size_list<item: float16, nullable>[2]?", "counts " + arrow.MapOf(texts.String, numbers.Float64).String() + "?",
		"maybe int32?", "cents int64?", "colour utf8?", "note utf8?", "secret utf8?",
		"wrapped " + arrow.StructOf(field("inner", arrow.FixedWidthTypes.Boolean), arrow.Field{Name: "n", Type: numbers.Int32}).String(),
	}, "; "))

	full := everything{
		UserID: 1, Audit: Audit{By: "me"}, Origin: &Origin{"NZ"}, HTTPServer: "a", Snake_Case: "b", UserIDs: []uint{1, 2}, Named: 3, Score: new(float32(0.5)),
		Half: float16.New(2), At: time.Unix(1, 2).UTC(), Took: 3, Months: 4, Data: []byte{5}, Digest: [4]byte{6}, ID: uuid.UUID{7}, Point: [2]float32{8, 9},
		Halves: []float16.Num{float16.New(1), {}}, Counts: map[string]float64{"a": 1}, Maybe: sql.NullInt32{Int32: 1, Valid: true},
		Cents: cents{2}, Colour: 3, Note: note{new("n")}, Secret: secret{"s"},
	}
	full.Small.B, full.Small.D, full.Wrapped.NullBool = new(uint16(1)), 2, sql.NullBool{Valid: true}
	rows := []*everything{&full, {UserID: 2, At: full.At}}
	table := or(s.db.EnsureTable(s.ctx, "t", freshet.TableSpec{Schema: schema, Key: []string{"user_id"}}))
	s.must(freshet.UpsertStructs(s.ctx, table, rows), s.db.Flush(s.ctx))
	reused := full
	reused.unexported = 1
	s.must(or(table.GetMany(s.ctx, 2))[0].Scan(&reused))
	reused.unexported--
	for _, got := range [][]*everything{
		or(structsOf[*everything](s.ctx, table, freshet.Query{})), or(freshet.ToStructs[*everything](or(table.Take(s.ctx, []uint64{0, 1})))), {&full, &reused},
	} {
		if !reflect.DeepEqual(got, rows) {
			t.Errorf("got %+v and %+v, want %+v and %+v", got[0], got[1], rows[0], rows[1])
		}
	}
	s.equal("a UUID", or(structsOf[struct{ ID string }](s.ctx, table, freshet.Query{Limit: 1}))[0].ID, full.ID)
	for range freshet.ScanStructs[everything](s.ctx, table, freshet.Query{}) {
		break
	}
	s.checkPlainColumns()
	s.checkBadStructs()
}

// A table that was made with a type's own fields goes on holding those.
func (s *shop) checkPlainColumns() {
	type plain struct {
		ID     int64
		Colour int
		Maybe  struct {
			String string
			Valid  bool
		}
	}
	type withMethods struct {
		ID     int64
		Colour colour
		Maybe  sql.NullString
	}
	or(s.db.EnsureTable(s.ctx, "plain", freshet.TableSpec{Schema: or(freshet.SchemaOf[plain]()), Key: []string{"id"}}))
	t := or(s.db.EnsureTable(s.ctx, "plain", freshet.TableSpec{Schema: or(freshet.SchemaOf[withMethods]()), Key: []string{"id"}}))
	s.must(freshet.UpsertStructs(s.ctx, t, []withMethods{{1, 2, sql.NullString{String: "a", Valid: true}}}))
	q := freshet.Query{Where: "colour = ?", Args: each(colour(2))}
	s.equal("the rows", each(or(structsOf[plain](s.ctx, t, q)), or(structsOf[withMethods](s.ctx, t, q))), "[[{1 2 {a true}}] [{1 2 {a true}}]]")
}

func (s *shop) checkBadStructs() {
	s.gives(freshet.ErrInvalid,
		errOf(freshet.SchemaOf[int]()), errOf(freshet.SchemaOf[struct{}]()), errOf(freshet.SchemaOf[Loop]()), errOf(freshet.SchemaOf[tree]()),
		errOf(freshet.SchemaOf[struct{ *private }]()), errOf(freshet.SchemaOf[struct{ C chan int }]()), errOf(freshet.SchemaOf[struct{ M map[any]int }]()),
		errOf(freshet.SchemaOf[struct{ UserID, UserId int }]()), //nolint:revive // both are user_id
		errOf(freshet.SchemaOf[struct {
			V []int `freshet:",dim=2"`
		}]()),
		errOf(freshet.SchemaOf[struct {
			V []float32 `freshet:",dim=0"`
		}]()),
		errOf(freshet.SchemaOf[struct {
			V []float32 `freshet:",dim=65537"`
		}]()))

	type misspelt struct{ ID, Prise int }
	rows := or(s.items.GetMany(s.ctx, 1, 7))
	err := errOf(freshet.FromStructs(s.items, []misspelt{}))
	s.equal("the error names the nearest column", strings.Contains(fmt.Sprint(err), `"price"`), true)
	s.gives(freshet.ErrInvalid, err, errOf(freshet.ToStructs[misspelt](s.sample)), errOf(freshet.ToStructs[item](nil)),
		errOf(freshet.ToStructs[struct{ Title int }](s.sample)), errOf(structsOf[struct{ Title int }](s.ctx, s.items, freshet.Query{})),
		errOf(structsOf[item](s.ctx, s.items, freshet.Query{Columns: []string{"id"}})), errOf(freshet.FromStructs(s.items, []struct{ ID, Id int }{})), //nolint:revive // both are id
		rows[0].Scan(item{}), rows[0].Scan((*item)(nil)), rows[0].Scan(nil), rows[0].Scan(&struct{}{}))
	s.gives(freshet.ErrNotFound, rows[1].Scan(&item{}))
	s.equal("what is absent", each(rows[0].Value("size"), rows[1].Value("id"), rows[1].Schema() == nil, rows[1].Values()), "[<nil> <nil> true []]")
}
