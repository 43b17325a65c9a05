package group

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// count groups rows 0 … 3n-1 by their text modulo n, in two tables that it merges.
func count(t *testing.T, n int, format string) {
	t.Helper()
	b := column.NewBuilder(arrow.BinaryTypes.String)
	for row := range 3 * n {
		b.AppendBytes(fmt.Appendf(nil, format, row%n))
	}
	var plan Plan
	by, _ := derive.Bind(0, arrow.Field{Name: "s", Type: b.Type()}, "")
	if plan.By(by) != nil || plan.Measure(Count, nil, "") != nil {
		t.Fatal("the plan is refused")
	}
	first, second, arrays := plan.NewTable(sizes.Default()), plan.NewTable(sizes.Default()), []arrow.ArrayData{b.Data()}
	first.Add(arrays, column.Count(nil, 0, n/2), false)
	second.Add(arrays, column.Count(nil, n/2, 3*n), false)
	first.Merge(second)
	result, err := first.Finish()
	if err != nil || result[0].Len() != n {
		t.Fatalf("got %d groups and the error %v, want %d", result[0].Len(), err, n)
	}
	for g, rows := range column.Values[int64](result[1].Data()) {
		if key := result[0].ValueStr(g); rows != 3 || key != fmt.Sprintf(format, g) {
			t.Fatalf("group %d is %q, with %d rows", g, key, rows)
		}
	}
}

func TestTablesGrowAndMerge(t *testing.T) {
	count(t, 50_000, "%d")
	count(t, 50_000, "key %d")
}

func TestHashIsNotIdentity(t *testing.T) {
	defer func(was func(string) uint64) { hash = was }(hash)
	hash = func(string) uint64 { return ^uint64(0) }
	count(t, 50, "a long key %d")
}
