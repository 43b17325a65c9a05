package lsmtest

import (
	"math"
	"math/big"
	"reflect"
	"slices"
	"testing"
	"time"
)

func TestParseUndoesString(t *testing.T) {
	for seed := range uint64(100) {
		want := Generate(seed, KnownCapabilities()...)
		got, err := Parse(want.String())
		for i := range got.steps {
			got.steps[i].source = ""
		}
		// NaN is not deeply equal to itself, and a decimal has several forms.
		if err != nil || got.String() != want.String() || !slices.EqualFunc(got.tables, want.tables, sameTable) || !slices.EqualFunc(got.steps, want.steps, sameStep) {
			t.Fatalf("%v: got\n%v\nwant\n%v", err, got, want)
		}
	}
}

func sameColumn(a, b Column) bool {
	same := sameValue(a.Default, b.Default)
	a.Default, b.Default = nil, nil
	return same && a == b
}

func sameTable(a, b Table) bool {
	same := slices.EqualFunc(a.Columns, b.Columns, sameColumn)
	a.Columns, b.Columns = nil, nil
	return same && reflect.DeepEqual(a, b)
}

func sameStep(a, b step) bool {
	sameOps := slices.EqualFunc(a.batch.Ops, b.batch.Ops, func(x, y Op) bool {
		if x.Kind.defines() {
			return x.Kind == y.Kind && x.Table == y.Table && sameStep(x.alone(), y.alone())
		}
		return x.Kind == y.Kind && x.Table == y.Table && x.Padding == y.Padding && x.Key.Equal(y.Key) &&
			x.Where.SQL() == y.Where.SQL() && slices.EqualFunc(x.Rows, y.Rows, Row.Equal)
	})
	sameValues := sameOps && a.key.Equal(b.key) && a.where.SQL() == b.where.SQL() &&
		sameTable(a.def, b.def) && sameColumn(a.alter.Column, b.alter.Column)
	a.def, b.def, a.alter.Column, b.alter.Column = Table{}, Table{}, Column{}, Column{}
	a.batch.Ops, b.batch.Ops, a.key, b.key, a.where, b.where = nil, nil, nil, nil, nil, nil
	return sameValues && reflect.DeepEqual(a, b)
}

func TestRowsArePrintedAsRanges(t *testing.T) {
	for _, text := range []string{
		`{id=1} {id=2} {id=3}`,
		`for 1..200 {id=i v=null vec=[i 0]}`,
		`for 7..9007 by 3 {f=float64(i) id=i s="100%" t=timestamp(i-5000) v=i%997 w=-2*i+1}`,
		`for -5..5 {day=date(i) id=string(i)} {id=0} for 8..20 {id=i vec=[i%3 i%7]}`,
		`for 1..500 {id=0 v=i}`,
		`{id=9223372036854775806} {id=9223372036854775807} {id=-9223372036854775808} {id=-9223372036854775807}`,
	} {
		p := newParser(2)
		p.start(text)
		if got := formatRows(p.rows()); got != text || p.err != nil {
			t.Errorf("got %.200s and %v, want %s", got, p.err, text)
		}
	}
}

func TestFilter(t *testing.T) {
	row := Row{
		"v": int64(5), "s": "it's", "nan2": math.NaN(), "zero": math.Copysign(0, -1), "ok": false,
		"price": big.NewRat(3, 2), "day": Day(-1), "at": time.Unix(-1, 999_999_000).In(time.FixedZone("", 3600)),
		"id": [16]byte{0x80}, "blob": []byte{0}, "items": []int64{4, 5},
	}
	for _, c := range []struct {
		script, sql string
		want        truth
	}{
		{`v >= 5`, `"v" >= 5`, yes},
		{`v < 5`, `"v" < 5`, no},
		{`s = "it's"`, `"s" = 'it''s'`, yes},
		{`s > "z"`, `"s" > 'z'`, no},
		{`v != null`, `"v" != NULL`, unknown},
		{`not (n < 2)`, `NOT ("n" < 2)`, unknown},
		{`n is not null`, `"n" IS NOT NULL`, no},
		{`v in (5, null)`, `"v" IN (5, NULL)`, yes},
		{`v not in (1, null)`, `"v" NOT IN (1, NULL)`, unknown},
		{`n = 1 and v = 1`, `"n" = 1 AND "v" = 1`, no},
		{`n = 1 or v = 1`, `"n" = 1 OR "v" = 1`, unknown},
		{`v = 5 or v = 1 and v = 2`, `"v" = 5 OR ("v" = 1 AND "v" = 2)`, yes},
		{`nan2 = nan`, `"nan2" = 'NaN'`, yes},
		{`nan2 > inf`, `"nan2" > 'Infinity'`, yes},
		{`zero < nan and zero > -inf`, `"zero" < 'NaN' AND "zero" > '-Infinity'`, yes},
		{`zero = 0.0`, `"zero" = 0.0`, yes},
		{`zero < 0.0 or zero >= 1e-300`, `"zero" < 0.0 OR "zero" >= 1e-300`, no},
		{`ok < true`, `"ok" < TRUE`, yes},
		{`price = decimal("1.500")`, `"price" = 1.5`, yes},
		{`day = date("1969-12-31")`, `"day" = DATE '1969-12-31'`, yes},
		{`at < timestamp(0)`, `"at" < TIMESTAMP '1970-01-01 00:00:00'`, yes},
		{`at = timestamp("1969-12-31T23:59:59.999999Z")`, `"at" = TIMESTAMP '1969-12-31 23:59:59.999999'`, yes},
		{`id > uuid("7fffffff-0000-0000-0000-000000000000")`, `"id" > UUID '7fffffff-0000-0000-0000-000000000000'`, yes},
		{`blob in (binary(""), binary("00ff"))`, `"blob" IN (BLOB '', BLOB '\x00\xFF')`, no},
		{`s ilike "IT_S"`, `"s" ILIKE 'IT_S'`, yes},
		{`items contains column(v)`, `list_contains("items", "v")`, yes},
		{`items contains 3`, `list_contains("items", 3)`, no},
		{`items contains null`, `list_contains("items", NULL)`, unknown},
		{`zero < column(nan2)`, `"zero" < "nan2"`, yes},
		{`v in (1, column(n))`, `"v" IN (1, "n")`, unknown},
		{`"a \"b\"" is null`, `"a ""b""" IS NULL`, yes},
	} {
		p := newParser(2)
		p.start(c.script)
		f := p.filter(0)
		if p.err != nil || f.SQL() != c.sql || f.eval(row) != c.want || f.Passes(row) != (c.want == yes) {
			t.Errorf("%s: got %s, %d and %v, want %s and %d", c.script, f.SQL(), f.eval(row), p.err, c.sql, c.want)
		}
	}
}

func TestApproximateSearchMayMissButNotLie(t *testing.T) {
	s, err := Parse(`lsmtest 1
		table t (id int64, vec vector 1) key (id) index vector vec
		put t for 1..3 {id=i vec=[i]} {id=4}
		search t vec [0] top 2`)
	if err != nil {
		t.Fatal(err)
	}
	m, _ := NewModel(s.tables...)
	m, _, _ = m.Apply(s.steps[0].batch)
	all := m.Search(Nearest{Table: "t", Column: "vec", Vector: []float32{0}, K: 9})
	for _, c := range []struct {
		got   []Hit
		exact bool
		rule  string
	}{
		{[]Hit{all[0], all[2]}, false, ""},
		{[]Hit{all[0], all[2]}, true, ruleRank},
		{[]Hit{all[1], all[0]}, false, ruleRank},
		{[]Hit{all[0], all[0]}, false, ruleDistinct},
		{all[:1], false, ruleCount},
		{all, false, ruleCount},
		{[]Hit{all[0], {all[1].Row, 2}}, false, ruleScore},
		{[]Hit{all[0], {Row{"id": int64(4)}, 2}}, false, ruleFilter},
		{[]Hit{all[0], {Row{"id": 2}, 4}}, false, ruleLive},
	} {
		table, search := m.table("t"), &s.steps[1]
		f := table.checkHits(search, c.got, m.rankNearest(search.nearest(table.Table)), c.exact)
		if (f == nil) != (c.rule == "") || f != nil && f.Rule != c.rule {
			t.Errorf("%v: got %v, want %q", c.got, f, c.rule)
		}
	}
}
