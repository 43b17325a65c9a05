package freshettest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// contents are a copy of what a database holds, without regard to how it is laid out.
type contents struct {
	tables  map[string]*tableContents
	offsets map[string]int64
}

type tableContents struct {
	spec freshet.TableSpec
	key  []int                // the numbers of the key's columns
	rows map[string]storedRow // by encoded key, which sorts as the key does
}

// A storedRow is a row of a scan's batch. Those are on the heap, and outlive the database.
type storedRow struct {
	columns []arrow.Array
	at      int
}

func contentsOf(ctx context.Context, db catalog) (c *contents, err error) {
	c = &contents{tables: map[string]*tableContents{}}
	for _, name := range db.Tables() {
		t, err := db.Table(name)
		if err == nil {
			c.tables[name], err = readTable(ctx, t)
		}
		if err != nil {
			return nil, err
		}
	}
	c.offsets, err = db.Offsets(ctx)
	return c, err
}

func readTable(ctx context.Context, t *freshet.Table) (*tableContents, error) {
	spec, err := t.Spec()
	if err != nil {
		return nil, err
	}
	c := &tableContents{spec: spec, rows: map[string]storedRow{}}
	for _, name := range spec.Key {
		c.key = append(c.key, spec.Schema.FieldIndices(name)[0])
	}
	r, err := t.Scan(ctx, freshet.Query{})
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		batch := r.RecordBatch()
		for at := range int(batch.NumRows()) {
			var key []byte
			for _, col := range c.key {
				key = column.AppendOrdered(key, batch.Column(col).Data(), at)
			}
			c.rows[string(key)] = storedRow{batch.Columns(), at}
		}
	}
	return c, r.Err()
}

// checkIgnored returns an error for a name that would leave nothing out of a comparison.
func (c *contents) checkIgnored(names []string) error {
	for _, name := range names {
		if !slices.ContainsFunc(slices.Collect(maps.Values(c.tables)), func(t *tableContents) bool {
			return t.spec.Schema.HasField(name) && !slices.Contains(t.spec.Key, name)
		}) {
			return fmt.Errorf("%q cannot be ignored: no table has such a column outside its key", name)
		}
	}
	return nil
}

// compare returns an error that names the first difference from an undisturbed run.
func (c *contents) compare(want *contents, ignore []string) error {
	for _, name := range keysOfBoth(c.tables, want.tables) {
		switch got, wanted := c.tables[name], want.tables[name]; {
		case got == nil:
			return fmt.Errorf("table %q is missing", name)
		case wanted == nil:
			return fmt.Errorf("table %q should not be there", name)
		default:
			if err := got.compare(wanted, ignore); err != nil {
				return fmt.Errorf("table %q: %w", name, err)
			}
		}
	}
	for _, source := range keysOfBoth(c.offsets, want.offsets) {
		if got, wanted := c.offset(source), want.offset(source); got != wanted {
			return fmt.Errorf("the offset of %q is %s, and should be %s", source, got, wanted)
		}
	}
	return nil
}

func (c *contents) offset(source string) string {
	if offset, ok := c.offsets[source]; ok {
		return fmt.Sprint(offset)
	}
	return "absent"
}

func (t *tableContents) compare(want *tableContents, ignore []string) error {
	if got, wanted := t.definition(), want.definition(); got != wanted {
		return fmt.Errorf("its definition is %s, and should be %s", got, wanted)
	}
	var first error
	differing := 0
	for _, key := range keysOfBoth(t.rows, want.rows) {
		if err := t.compareRow(t.rows[key], want.rows[key], ignore); err != nil {
			if differing++; first == nil {
				first = err
			}
		}
	}
	if differing > 1 {
		return fmt.Errorf("%w (%d rows differ)", first, differing)
	}
	return first
}

func (t *tableContents) definition() string {
	var columns, indexes []string
	for _, f := range t.spec.Schema.Fields() {
		columns = append(columns, fmt.Sprintf("%q %s", f.Name, f.Type))
	}
	for _, x := range t.spec.Indexes {
		indexes = append(indexes, fmt.Sprintf(", %s index on %q", strings.TrimSpace(string(x.Metric())+" "+x.Kind()), x.Column()))
	}
	slices.Sort(indexes)
	return fmt.Sprintf("(%s; key %q, order by %q, keep deletes %v, zstd %t%s)",
		strings.Join(columns, ", "), t.spec.Key, t.spec.OrderBy, t.spec.KeepDeletes, t.spec.Zstd, strings.Join(indexes, ""))
}

// compareRow takes two rows of one key, of which one may be the zero storedRow.
func (t *tableContents) compareRow(got, want storedRow, ignore []string) error {
	if got.columns == nil {
		return fmt.Errorf("the row {%s} is missing", t.show(want, t.key...))
	}
	if want.columns == nil {
		return fmt.Errorf("the row {%s} should not be there", t.show(got, t.key...))
	}
	for col, a := range got.columns {
		if !column.Equal(a.Data(), got.at, want.columns[col].Data(), want.at) && !slices.Contains(ignore, t.spec.Schema.Field(col).Name) {
			return fmt.Errorf("the row {%s} has %s, and should have %s", t.show(got, t.key...), t.show(got, col), t.show(want, col))
		}
	}
	return nil
}

func (t *tableContents) show(r storedRow, cols ...int) string {
	cells := make([]string, len(cols))
	for i, col := range cols {
		name := t.spec.Schema.Field(col).Name
		switch v := govalue.Get(r.columns[col], r.at); v.(type) {
		case nil:
			cells[i] = name + "=null"
		case string, []byte:
			cells[i] = fmt.Sprintf("%s=%q", name, v)
		default:
			cells[i] = fmt.Sprintf("%s=%v", name, v)
		}
	}
	return strings.Join(cells, " ")
}

// keysOfBoth returns the keys that either map has, in order.
func keysOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}
