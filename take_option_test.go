package freshet_test

import (
	"testing"

	"github.com/freshet-db/freshet"
)

func TestColumnsFixesItsNames(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "name", text)})
	names := []string{"name"}
	option := freshet.Columns(names...)
	names[0] = "id"
	rows, err := r.Take(t.Context(), nil, option)
	check(t, err)
	same(t, rows.ColumnName(0), "name")
}
