package govalue

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
)

type (
	audit struct {
		UpdatedAt time.Time
		Name      int
	}
	Extra struct{ Note string }
	item  struct {
		ID uuid.UUID
		audit
		*Extra
		Name      string `freshet:"title"`
		Price     *float64
		Embedding []float32 `freshet:",dim=2"`
		Colour    [3]float32
		UserIDs   []int32
		Places    map[string][]xy
		Origin    *xy
		TTL       time.Duration
		Skipped   chan int `freshet:"-"`
	}
)

func bind[T any](t testing.TB) (*Binding, *arrow.Schema) {
	t.Helper()
	s, err := SchemaOf(reflect.TypeFor[T]())
	if err != nil {
		t.Fatal(err)
	}
	b, err := Bind(reflect.TypeFor[T](), s)
	if err != nil {
		t.Fatal(err)
	}
	return b, s
}

func TestStructsRoundTrip(t *testing.T) {
	b, s := bind[item](t)
	var got []string
	for _, f := range s.Fields() {
		got = append(got, fmt.Sprint(f.Name, " ", f.Type.Name(), " ", f.Nullable))
	}
	want := []string{
		"id fixed_size_binary false", "updated_at timestamp false", "name int64 false", "note utf8 true", "title utf8 false",
		"price float64 true", "embedding fixed_size_list true", "colour fixed_size_list false", "user_ids list true",
		"places map true", "origin struct true", "ttl duration false",
	}
	if key := s.Field(0); !slices.Equal(got, want) || !column.IsUUID(key) {
		t.Fatalf("got %q", got)
	}
	rows := []item{
		{
			ID: idBytes, audit: audit{midnight.Add(1), 4}, Extra: &Extra{"n"}, Name: "a", Price: new(1.5), Embedding: []float32{1, 2},
			Colour: [3]float32{1, 2, 3}, UserIDs: []int32{}, Places: map[string][]xy{"p": {{1, new("y")}}, "q": nil}, Origin: &xy{X: 2}, TTL: 1,
		},
		{audit: audit{UpdatedAt: midnight}},
	}
	rec, err := b.Encode(rows)
	if err != nil {
		t.Fatal(err)
	}
	var decoded item // reused, so that the NULLs of the second row must clear it
	for r, want := range rows {
		var filled *item
		var values []any
		for _, c := range rec.Columns() {
			values = append(values, Get(c, r))
		}
		if err := errors.Join(b.Decode(rec, r, &decoded), b.Fill(values, &filled)); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(decoded, want) || !reflect.DeepEqual(*filled, want) {
			t.Errorf("got %+v and %+v, want %+v", decoded, *filled, want)
		}
	}
	if again, _ := Bind(reflect.TypeFor[*item](), s); again != b {
		t.Error("the binding is not cached")
	}

	type part struct {
		Ttl   time.Duration //nolint:revive // the other spelling is the point
		Price float64
	}
	partial, err := Bind(reflect.TypeFor[part](), s)
	if err != nil || !slices.Equal(partial.Columns(), []string{"ttl", "price"}) {
		t.Fatalf("got %v, %v", partial, err)
	}
	var p part
	if err := partial.Decode(rec, 0, &p); err != nil || p != (part{1, 1.5}) {
		t.Errorf("got %v, %v", p, err)
	}
	wantInvalid(t, partial.Decode(rec, 1, &p), `column "price": float64 cannot hold NULL`)
	wantInvalid(t, partial.Decode(rec, 2, &p), "no row 2")
	wantInvalid(t, partial.Decode(rec, 0, p), "must be a *govalue.part")
	narrow, _ := partial.Encode([]part{p})
	wantInvalid(t, b.Decode(narrow, 0, &decoded), `no column "id"`)
}

func TestEncodeNamesTheRow(t *testing.T) {
	b, _ := bind[item](t)
	good := &item{audit: audit{UpdatedAt: midnight}}
	for column, bad := range map[string]*item{"id": nil, "updated_at": {}, "embedding": {audit: good.audit, Embedding: []float32{1}}} {
		_, err := b.Encode([]*item{good, bad})
		if e, ok := errors.AsType[*errs.RowError](err); !ok || e.Row != 1 || e.Column != column {
			t.Errorf("got %v, want row 1 of %q", err, column)
		}
	}
	_, err := b.Encode([]xy{})
	wantInvalid(t, err, "must be a []govalue.item")
}

func TestEmbeddedFieldsAreHidden(t *testing.T) {
	type outer struct {
		audit
		Name string
	}
	if _, s := bind[outer](t); s.NumFields() != 2 || s.Field(1).Type.ID() != arrow.STRING {
		t.Errorf("got %s", s)
	}
}

func TestBadStructs(t *testing.T) {
	_, s := bind[item](t)
	for want, v := range map[string]any{
		`the nearest is "price"`: struct{ Prise float64 }{},
		`both bind to "ttl"`:     struct{ TTL, T_TL int }{}, //nolint:revive // two spellings of one column
		"must be a struct":       1,
		"no exported fields":     struct{ _ int }{},
		"cannot be set":          struct{ *audit }{},
		`option "omitempty"`: struct {
			ID int `freshet:"id,omitempty"`
		}{},
	} {
		_, err := Bind(reflect.TypeOf(v), s)
		wantInvalid(t, err, want)
	}
	type tree struct{ Children []tree }
	for want, v := range map[string]any{
		"holds itself":       tree{},
		"has no column type": struct{ A any }{},
		`the name "id"`:      struct{ ID, Id int }{}, //nolint:revive // two spellings of one column
		"needs a []float32": struct {
			A []float64 `freshet:"a,dim=2"`
		}{},
	} {
		_, err := SchemaOf(reflect.TypeOf(v))
		wantInvalid(t, err, want)
	}
}

func TestSnakeCase(t *testing.T) {
	for name, want := range map[string]string{"HTTPServer": "http_server", "IDs": "ids", "Sha256Sum": "sha256_sum", "A_B": "a_b", "IsAsk": "is_ask"} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func BenchmarkStructs(b *testing.B) {
	type row struct {
		ID    int64
		At    time.Time
		Title string
		Price *float64
	}
	binding, _ := bind[row](b)
	rows := slices.Repeat([]row{{1000, midnight, "a title", new(1.5)}}, 1000)
	rec, _ := binding.Encode(rows)
	b.Run("encode1000", func(b *testing.B) {
		for b.Loop() {
			if _, err := binding.Encode(rows); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			if err := binding.Decode(rec, 1, &rows[0]); err != nil {
				b.Fatal(err)
			}
		}
	})
}
