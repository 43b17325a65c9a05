package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

// Version rises only if an adapter that keeps to the present one would break.
const Version = 1

// Kinds are the kinds of error that a reply may name.
var Kinds = map[string]error{
	"conflict":        lsmtest.ErrConflict,
	"unknown-outcome": lsmtest.ErrUnknownOutcome,
	"expired":         lsmtest.ErrExpired,
	"overflow":        lsmtest.ErrOverflow,
	"too-many-groups": lsmtest.ErrTooManyGroups,
}

// A Hello is what an adapter says of itself.
type Hello struct {
	Protocol     int                  `json:"protocol"`
	Capabilities []lsmtest.Capability `json:"capabilities"`
	NoNUL        bool                 `json:"no_nul"`
	Layout       bool                 `json:"layout"`
	RecallFloor  *float64             `json:"recall_floor"`
	Retention    Int                  `json:"retention_ns"`
}

// A Row is an [lsmtest.Row]. The nil Row is null.
type Row map[string]Value

// RowOf spells r.
func RowOf(r lsmtest.Row) Row {
	if r == nil {
		return nil
	}
	row := make(Row, len(r))
	for name, v := range r {
		row[name] = Value{v}
	}
	return row
}

// Kit undoes [RowOf].
func (r Row) Kit() lsmtest.Row {
	if r == nil {
		return nil
	}
	row := make(lsmtest.Row, len(r))
	for name, v := range r {
		row[name] = v.V
	}
	return row
}

// A Filter is an [lsmtest.Filter]. Its root also has it in SQL.
type Filter struct {
	Op       lsmtest.Operator `json:"op"`
	Column   string           `json:"column,omitempty"`
	Values   []Value          `json:"values,omitempty"`
	Operands []*Filter        `json:"operands,omitempty"`
	SQL      string           `json:"sql,omitempty"`
}

// FilterOf spells f, which may be nil.
func FilterOf(f *lsmtest.Filter) *Filter {
	if f == nil {
		return nil
	}
	root := node(f)
	root.SQL = f.SQL()
	return root
}

func node(f *lsmtest.Filter) *Filter {
	return &Filter{Op: f.Op, Column: f.Column, Values: Each(f.Values, func(v any) Value { return Value{v} }), Operands: Each(f.Operands, node)}
}

// An Op is an [lsmtest.Op].
type Op struct {
	Kind    lsmtest.OpKind `json:"kind"`
	Table   string         `json:"table"`
	Rows    []Row          `json:"rows"`
	Where   *Filter        `json:"where,omitempty"`
	Padding int            `json:"padding,omitempty"`
}

// OpOf spells op.
func OpOf(op lsmtest.Op) Op {
	return Op{op.Kind, op.Table, Each(op.Rows, RowOf), FilterOf(op.Where), op.Padding}
}

// An Advance is an [lsmtest.Advance].
type Advance struct {
	Source string `json:"source"`
	From   Int    `json:"from"`
	To     Int    `json:"to"`
}

// AdvanceOf spells a.
func AdvanceOf(a lsmtest.Advance) Advance { return Advance{a.Source, Int(a.From), Int(a.To)} }

// A Result is an [lsmtest.Result].
type Result struct {
	Duplicate bool `json:"duplicate"`
	Late      int  `json:"late"`
	Missing   int  `json:"missing"`
}

// A Hit is an [lsmtest.Hit]. Both members are required.
type Hit struct {
	Row   Row             `json:"row"`
	Score json.RawMessage `json:"score"`
}

// A HybridHit also has its score on each side that found it.
type HybridHit struct {
	Hit
	TextScore *float64 `json:"text_score"`
	Distance  *float64 `json:"distance"`
}

// Kit returns the hit. Its score is a number or, since an engine may well find
// a distance to be NaN, a float value.
func (h Hit) Kit() (lsmtest.Hit, error) {
	if h.Row == nil || h.Score == nil || string(h.Score) == "null" {
		return lsmtest.Hit{}, errors.New(`a hit needs a "row" and a "score"`)
	}
	hit := lsmtest.Hit{Row: h.Row.Kit()}
	if json.Unmarshal(h.Score, &hit.Score) == nil {
		return hit, nil
	}
	var v Value
	err := v.UnmarshalJSON(h.Score)
	score, ok := v.V.(float64)
	if err != nil || !ok {
		return hit, fmt.Errorf("the score %.80s is no number", h.Score)
	}
	hit.Score = score
	return hit, nil
}

// A Column is an [lsmtest.Column].
type Column struct {
	Name      string        `json:"name"`
	Type      lsmtest.Type  `json:"type,omitempty"`
	Dim       int           `json:"dim,omitempty"`
	Precision int           `json:"precision,omitempty"`
	Scale     int           `json:"scale,omitempty"`
	Unit      time.Duration `json:"unit_ns,omitempty"`
	NotNull   bool          `json:"not_null,omitempty"`
	Default   any           `json:"-"` // which is not carried
}

// An Index is an [lsmtest.Index].
type Index struct {
	Kind   lsmtest.IndexKind `json:"kind"`
	Column string            `json:"column"`
	Metric lsmtest.Metric    `json:"metric,omitempty"`
}

// metricL2 is the name of the metric that the kit leaves empty.
const metricL2 = "l2"

// MetricOf spells m.
func MetricOf(m lsmtest.Metric) lsmtest.Metric { return cmp.Or(m, metricL2) }

// IndexOf spells ix.
func IndexOf(ix lsmtest.Index) Index {
	if ix.Kind == lsmtest.IndexVector {
		ix.Metric = MetricOf(ix.Metric)
	}
	return Index(ix)
}

// Kit undoes [IndexOf].
func (ix Index) Kit() lsmtest.Index {
	if ix.Metric == metricL2 {
		ix.Metric = lsmtest.MetricL2
	}
	return lsmtest.Index(ix)
}

// A Table is an [lsmtest.Table].
type Table struct {
	Name        string   `json:"name"`
	Columns     []Column `json:"columns"`
	Key         []string `json:"key"`
	Indexes     []Index  `json:"indexes"`
	OrderBy     string   `json:"order_by,omitempty"`
	KeepDeletes Int      `json:"keep_deletes_ns,omitempty"`
}

// TableOf spells t.
func TableOf(t lsmtest.Table) Table {
	return Table{
		Name: t.Name, Key: t.Key, OrderBy: t.OrderBy, KeepDeletes: Int(t.KeepDeletes),
		Columns: Each(t.Columns, func(c lsmtest.Column) Column { return Column(c) }),
		Indexes: Each(t.Indexes, IndexOf),
	}
}

// Kit undoes [TableOf].
func (t Table) Kit() lsmtest.Table {
	return lsmtest.Table{
		Name: t.Name, Key: t.Key, OrderBy: t.OrderBy, KeepDeletes: time.Duration(t.KeepDeletes),
		Columns: Each(t.Columns, func(c Column) lsmtest.Column { return lsmtest.Column(c) }),
		Indexes: Each(t.Indexes, Index.Kit),
	}
}
