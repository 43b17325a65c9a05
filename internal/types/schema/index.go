package schema

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/derive"
)

// An IndexKind says what an index answers.
type IndexKind string

// The kinds of index. A column, or a path from one, has at most one of each.
const (
	Vector  IndexKind = "vector"
	Ordered IndexKind = "ordered"
	Text    IndexKind = "text"
)

// An Index describes an index of one column. What was built under an ID stays
// valid for as long as the table has that ID.
type Index struct {
	ID    uint32    `json:"id"`
	Kind  IndexKind `json:"kind"`
	Field uint32    `json:"field"` // a Field's ID
	// Path leads from the column to what an ordered index holds.
	Path derive.Path `json:"path,omitempty"`

	// Language is the analysis of a text index. Without one it has that of format 1, and no positions.
	Language string `json:"language,omitempty"`

	// The rest is for vector indexes.
	Metric         string `json:"metric,omitempty"` // l2, cosine or dot
	Graph          string `json:"graph,omitempty"`  // empty or coder
	M              int    `json:"m,omitempty"`      // 0 is the default
	EfConstruction int    `json:"ef_construction,omitempty"`
}

// Covers reports whether two indexes are of one kind, and of the same values.
func (x Index) Covers(o Index) bool {
	return x.Kind == o.Kind && x.Field == o.Field && x.Path == o.Path
}

// Succeeds reports whether x replaces a vector index that answers the same searches.
func (x Index) Succeeds(old Index) bool {
	return x.Kind == Vector && old.Kind == Vector && x.Field == old.Field && x.Metric == old.Metric
}

// An IndexSpec asks for an index. Its ID and Field are ignored.
type IndexSpec struct {
	Column string
	Index
	// Base is the column from which Path starts, if Column can be read as SQL for a path. That
	// reading applies unless a column has that very name.
	Base string
}

func (t *Table) addIndex(spec IndexSpec) error {
	i, path, err := t.findIndexed(spec)
	if err != nil {
		// The command reads COL:LANGUAGE as one name if it knows no such language.
		if cut := strings.LastIndexByte(spec.Column, ':'); cut >= 0 && spec.Kind == Text {
			err = fmt.Errorf("%w, and %w", err, noLanguage(spec.Column[cut+1:]))
		}
		return fmt.Errorf("%s index: %w", spec.Kind, err)
	}
	spec.ID, spec.Field, spec.Path = t.newID(), t.Fields[i].ID, path
	if spec.Kind == Vector {
		spec.Metric = cmp.Or(spec.Metric, "l2")
	}
	t.Indexes = append(t.Indexes, spec.Index)
	return nil
}

func (x Index) settings() string {
	return fmt.Sprintf("metric=%s graph=%s m=%d ef_construction=%d", x.Metric, cmp.Or(x.Graph, "default"), x.M, x.EfConstruction)
}

// findIndexed returns the column that an index is asked for, and the path from it.
func (t *Table) findIndexed(spec IndexSpec) (col int, path derive.Path, err error) {
	if col, err = t.find(spec.Column); err == nil || spec.Base == "" {
		return col, "", err
	}
	fields := make([]arrow.Field, len(t.Fields))
	for i, f := range t.Fields {
		fields[i] = f.Field
	}
	col, notBase := derive.Find(fields, spec.Base, true, "column") // in any case, as a filter does
	if notBase != nil {
		return 0, "", err
	}
	v, err := derive.Bind(col, t.Fields[col].Field, spec.Path)
	if err != nil {
		return 0, "", err
	}
	return col, v.Path, nil
}

// ColumnOf returns the position of the column that an index is of.
func (t *Table) ColumnOf(x Index) int { return t.byID[x.Field] }

// ValueOf returns what an index holds: that column, or a value within it.
func (t *Table) ValueOf(x Index) *derive.Value {
	v, _ := derive.Bind(t.ColumnOf(x), t.Fields[t.ColumnOf(x)].Field, x.Path) // seal has checked it
	return v
}

// TypeOf returns the type of that.
func (t *Table) TypeOf(x Index) arrow.DataType { return t.ValueOf(x).Field.Type }
