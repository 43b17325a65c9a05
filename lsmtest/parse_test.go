package lsmtest

import (
	"reflect"
	"testing"
)

func TestParseUndoesString(t *testing.T) {
	for seed := range uint64(100) {
		want := Generate(seed, AllCapabilities()...)
		got, err := Parse(want.String())
		for i := range got.steps {
			got.steps[i].source = ""
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%v: got\n%v\nwant\n%v", err, got, want)
		}
	}
}

func TestFilter(t *testing.T) {
	row := Row{"v": int64(5), "s": "it's"}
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
	} {
		p := parser{budget: maxTokens}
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
		f := m.table("t").checkHits(&s.steps[1], c.got, all, c.exact)
		if (f == nil) != (c.rule == "") || f != nil && f.Rule != c.rule {
			t.Errorf("%v: got %v, want %q", c.got, f, c.rule)
		}
	}
}
