package lsmtest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"math/big"
	"strings"
	"testing"
)

// A reciter answers every sort, page and aggregate with what it was given.
type reciter struct {
	rows   []Row
	cursor string
	err    error
	model  *Model
}

func (r *reciter) Capabilities() []Capability { return []Capability{Floats} }
func (r *reciter) Close() error               { return nil }

func (r *reciter) Write(_ context.Context, b Batch) (res Result, err error) {
	r.model, res, err = r.model.Apply(b)
	return res, err
}

func (r *reciter) Get(_ context.Context, table string, key Row) (Row, error) {
	return r.model.Get(table, key), nil
}

func (r *reciter) Scan(_ context.Context, q Query) ([]Row, error)    { return r.model.Scan(q), nil }
func (r *reciter) Sort(context.Context, SortedQuery) ([]Row, error)  { return r.rows, r.err }
func (r *reciter) Aggregate(context.Context, Summary) ([]Row, error) { return r.rows, r.err }

func (r *reciter) Page(context.Context, SortedQuery, string) ([]Row, string, error) {
	return r.rows, r.cursor, r.err
}

func (r reciter) play(t *testing.T, steps string) error {
	t.Helper()
	s, err := Parse(`lsmtest 2
		table t (id int64, v int64, f float64) key (id)
		put t {id=1 v=9223372036854775807 f=-0.0} {id=2 v=1 f=0.0} {id=3 v=1 f=0.5} {id=4 f=inf}
		` + steps)
	if err != nil {
		t.Fatal(err)
	}
	return Play(t.Context(), func(_ context.Context, setup Setup) (_ Engine, err error) {
		r.model, err = NewModel(setup.Tables...)
		return &r, err
	}, s)
}

func TestAnswersToQueriesAreJudged(t *testing.T) {
	two, three := Row{"id": int64(2), "v": int64(1), "f": 0.0}, Row{"id": int64(3), "v": int64(1), "f": 0.5}
	one := func(name string, v any) reciter { return reciter{rows: []Row{{name: v}}} }
	zeros := Row{"f": 0.0, "count(*)": int64(2)}
	other := func(name string, v any) Row {
		r := maps.Clone(zeros)
		r[name] = v
		return r
	}
	const byZero = "aggregate t (count(*)) by (f) where id < 3"
	for _, c := range []struct {
		steps string
		reciter
		rule string
	}{
		{"sort t by (v) limit 2", reciter{rows: []Row{two, three}}, ""},
		{"sort t by (v) limit 2", reciter{rows: []Row{three, two}}, ruleOrder},
		{"sort t by (v) limit 2", reciter{rows: []Row{two}}, ruleOrder},
		{"sort t by (v) limit 1", reciter{rows: []Row{two, three}}, ruleOrder},
		{"sort t by (v) limit 1", reciter{rows: []Row{{"id": int64(2)}}}, ruleLive},
		{"page p t by (v) limit 1", reciter{rows: []Row{two}, cursor: "c"}, ""},
		{"page p t by (v) limit 1", reciter{rows: []Row{two}}, rulePages},
		{"page p t by (v) where id = 2 limit 1", reciter{rows: []Row{two}, cursor: "c"}, rulePages},
		{"page p t by (v) limit 1\nnext p limit 1", reciter{rows: []Row{two}, cursor: "c"}, rulePages},

		{byZero, reciter{rows: []Row{zeros}}, ""},
		{byZero, reciter{rows: []Row{zeros, other("f", math.Copysign(0, -1))}}, ruleAggregates},
		{byZero, reciter{rows: []Row{zeros, other("f", 0.5)}}, ruleAggregates},
		{byZero, reciter{rows: []Row{other("id", int64(1))}}, ruleProjection},
		{byZero, reciter{}, ruleAggregates},
		{byZero, reciter{err: ErrTooManyGroups}, ruleAggregates},
		{"aggregate t (count(*)) by (id)", reciter{err: ErrTooManyGroups}, ruleAggregates},
		{"aggregate t (distinct(id))", reciter{err: ErrTooManyGroups}, ""},
		{"aggregate t (sum(v))", reciter{err: ErrOverflow}, ""},
		{"aggregate t (sum(v))", one("sum(v)", new(big.Rat).SetUint64(1<<63+1)), ""},
		{"aggregate t (sum(v))", one("sum(v)", int64(math.MinInt64+1)), ruleAggregates},
		{"aggregate t (sum(v))", one("sum(v)", float64(1<<63)), ruleAggregates},
		{"aggregate t (sum(v)) where id = 1", reciter{err: ErrOverflow}, ruleAggregates},
		{"aggregate t (sum(v)) where id = 4", one("sum(v)", int64(0)), ruleAggregates},
		{"aggregate t (sum(f)) where id < 4", one("sum(f)", 0.5+1e-12), ""},
		{"aggregate t (sum(f)) where id < 4", one("sum(f)", 0.5+1e-8), ruleAggregates},
		{"aggregate t (sum(f))", one("sum(f)", math.MaxFloat64), ruleAggregates},
		{"aggregate t (max(f)) where id < 4", one("max(f)", 0.5+1e-12), ruleAggregates},
	} {
		err := c.play(t, c.steps)
		f, _ := errors.AsType[*Failure](err)
		if (err == nil) != (c.rule == "") || cmp.Or(f, &Failure{}).Rule != c.rule {
			t.Errorf("%s, answered by %v: got %v, want %q", c.steps, c.rows, err, c.rule)
		}
	}
}

func TestQueriesWithoutSenseAreTheScriptsFault(t *testing.T) {
	for steps, want := range map[string]string{
		"next p limit 1": "has not begun",
		"page p t by (v) where v = 0 limit 1\nnext p limit 1": "has had its last page",
		"sort t by (w)":                          `no column "w"`,
		"aggregate t (sum(*))":                   "gives sum(*)",
		"aggregate t (count(v), count(v))":       "count(v) twice",
		"sort t by (v) limit 2 => {id=3} {id=2}": "the model gives",
	} {
		err := reciter{}.play(t, steps)
		if _, blamed := errors.AsType[*Failure](err); err == nil || blamed || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a plain error with %q", steps, err, want)
		}
	}
}
