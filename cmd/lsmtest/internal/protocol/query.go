package protocol

import "github.com/freshet-db/freshet/lsmtest"

// An Order is an [lsmtest.Order].
type Order struct {
	Column     string `json:"column"`
	Descending bool   `json:"descending"`
	NullsFirst bool   `json:"nulls_first"`
}

// A Page is some rows of a sort, and the cursor that follows them.
type Page struct {
	Rows   []Row  `json:"rows"`
	Cursor string `json:"cursor"`
}

// A Measure is an [lsmtest.Measure], with its name in a group's row.
type Measure struct {
	Func   lsmtest.Function `json:"function"`
	Column string           `json:"column,omitempty"`
	Name   string           `json:"name"`
}

// MeasureOf spells m.
func MeasureOf(m lsmtest.Measure) Measure { return Measure{m.Func, m.Column, m.Name()} }
