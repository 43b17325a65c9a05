package freshet_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet"
)

// money is stored as text, and none of it as NULL.
type money struct{ Cents int64 }

func (m *money) Value() (driver.Value, error) {
	switch {
	case m.Cents < 0:
		return nil, errors.New("a debt")
	case m.Cents == 0:
		return nil, nil
	}
	return fmt.Sprintf("%d.%02d", m.Cents/100, m.Cents%100), nil
}

func (m *money) Scan(src any) error {
	if src == nil {
		return nil
	}
	text, _ := src.(string)
	_, err := fmt.Sscan(strings.Replace(text, ".", "", 1), &m.Cents)
	return err
}

// colour is a number that is stored by name.
type colour int

var colours = []string{"red", "green"}

func (c colour) Value() (driver.Value, error) { return colours[c], nil }

func (c *colour) Scan(src any) error {
	*c = colour(slices.Index(colours, src.(string)))
	return nil
}

// handle is text that is stored as other text.
type handle string

func (h handle) Value() (driver.Value, error) {
	if h == "" {
		return nil, nil
	}
	return "@" + string(h), nil
}

func (h *handle) Scan(src any) error {
	if src != nil {
		*h = handle(src.(string)[1:])
	}
	return nil
}

type account struct {
	ID     handle
	Name   sql.NullString
	Age    sql.Null[uint64]
	Scores []sql.NullInt32
	Price  money
	Colour colour
	Alias  handle
}

var accounts = []account{
	{"a", sql.NullString{String: "Ann", Valid: true}, sql.Null[uint64]{V: 1 << 63, Valid: true}, []sql.NullInt32{{Int32: 1, Valid: true}, {}}, money{125}, 1, "x"},
	{ID: "b"},
}

func roundTrip[T any](r *rig, rows []T) {
	r.Helper()
	check(r.T, freshet.UpsertStructs(r.Context(), r.Table, rows))
	var got []T
	for row, err := range freshet.ScanStructs[T](r.Context(), r.Table, freshet.Query{}) {
		check(r.T, err)
		got = append(got, row)
	}
	if !reflect.DeepEqual(got, rows) {
		r.Fatalf("got  %v\nwant %v", got, rows)
	}
}

func specOf[T any](t *testing.T) freshet.TableSpec {
	t.Helper()
	s, err := freshet.SchemaOf[T]()
	check(t, err)
	return freshet.TableSpec{Schema: s, Key: []string{"id"}}
}

func (r *rig) ids(where string, args ...any) string {
	r.Helper()
	return r.scan(freshet.Query{Columns: []string{"id"}, Where: where, Args: args})
}

func TestValuersAndScanners(t *testing.T) {
	r := newRig(t, specOf[account](t))
	roundTrip(r, accounts)
	r.holds("@a Ann 9223372036854775808 [1 <nil>] 1.25 green @x; @b <nil> <nil> <nil> <nil> red <nil>")
	same(t, r.ids("name IS NULL AND age IS NULL AND price IS NULL AND alias IS NULL"), "@b")
	a := accounts[0]
	same(t, r.ids("name = ? AND age = ? AND price = ? AND colour IN ? AND alias = ? AND list_contains(scores, ?)",
		a.Name, a.Age, a.Price, []colour{a.Colour}, a.Alias, a.Scores[0]), "@a")
	_, found, err := r.Get(t.Context(), a.ID)
	check(t, err)
	same(t, found, true)
	refused(t, freshet.UpsertStructs(t.Context(), r.Table, []account{{ID: "c", Price: money{-1}}}), freshet.ErrInvalid, "price", "a debt")
}

func TestValuersInColumnsMadeByHand(t *testing.T) {
	type row struct {
		ID     uuid.UUID
		Seen   sql.NullTime
		Parent uuid.NullUUID
		Price  money
		Colour colour
		Alias  handle
	}
	r := newRig(t, freshet.TableSpec{Schema: columns("id", text, "seen", arrow.FixedWidthTypes.Date32,
		"parent", &arrow.FixedSizeBinaryType{ByteWidth: 16}, "price", decimal(5, 2), "colour", text, "alias", text)})
	id, day := uuid.UUID{0: 0xff}, time.Date(2024, 3, 5, 0, 0, 0, 0, time.UTC)
	roundTrip(r, []row{{}, {id, sql.NullTime{Time: day, Valid: true}, uuid.NullUUID{UUID: id, Valid: true}, money{125}, 1, "x"}})
	same(t, r.ids("seen IS NULL AND parent IS NULL AND price IS NULL AND alias IS NULL"), uuid.Nil.String())
	same(t, r.ids("id = ? AND price = 1.25 AND colour = 'green' AND alias = ?", id, handle("x")), id.String())
}

func TestTablesMadeWithoutTheMethodsKeepWorking(t *testing.T) {
	// The fields of account, as a table has them that took no notice of methods.
	type plain struct {
		ID   string
		Name struct {
			String string
			Valid  bool
		}
		Age struct {
			V     uint64
			Valid bool
		}
		Scores []struct {
			Int32 int32
			Valid bool
		}
		Price  struct{ Cents int64 }
		Colour int
		Alias  string
	}
	r := newRig(t, specOf[plain](t))
	_, err := r.db.EnsureTable(t.Context(), "t", specOf[account](t))
	check(t, err)
	roundTrip(r, accounts)
	same(t, r.ids("name.valid AND price.cents = 125 AND colour = ? AND id = ?", colour(1), handle("a")), "a")
	same(t, r.ids("NOT name.valid AND alias = ?", handle("")), "b")

	_, err = r.db.EnsureTable(t.Context(), "t", specOf[struct {
		ID    string
		Alias money
		Name  sql.NullInt64
	}](t))
	refused(t, err, freshet.ErrConflict)
}

// grade has no Scan, and two values that are NULL to database/sql.
type grade int

func (g grade) Value() (driver.Value, error) {
	if g <= 0 {
		return nil, nil
	}
	return int64(g), nil
}

func TestAValueOfNilInAPlainColumn(t *testing.T) {
	type row[T any] struct {
		ID    string
		Grade T
	}
	r := newRig(t, freshet.TableSpec{Schema: columns("id", text, "grade", arrow.PrimitiveTypes.Int64)})
	roundTrip(r, []row[grade]{{"a", 0}, {"b", -1}, {"c", 1}})
	same(t, r.ids("grade IS NULL"), "a")

	// A row that was written without the method is still found by its value.
	check(t, freshet.UpsertStructs(t.Context(), r.Table, []row[int]{{"d", 0}}))
	same(t, r.ids("grade = ?", grade(0)), "d")
	same(t, r.ids("grade > ?", grade(0)), "c")
}
