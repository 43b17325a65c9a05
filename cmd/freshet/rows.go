package main

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// project returns those of some columns that rows have, in the order named.
func project(rows arrow.RecordBatch, names []string) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for _, name := range names {
		for _, i := range rows.Schema().FieldIndices(name) {
			fields, columns = append(fields, rows.Schema().Field(i)), append(columns, rows.Column(i))
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows.NumRows())
}

// valuesAt returns a row as Go values.
func valuesAt(rows arrow.RecordBatch, row int) []any {
	values := make([]any, rows.NumCols())
	for i, a := range rows.Columns() {
		values[i] = govalue.Get(a, row)
	}
	return values
}

// spellRow returns a row for a message, such as city="Oslo", id=42.
func spellRow(rows arrow.RecordBatch, row int) string {
	var parts []string
	for i, f := range rows.Schema().Fields() {
		parts = append(parts, fmt.Sprintf("%s=%s", f.Name, cell.NewFormatter(f, rows.Column(i)).JSON()(nil, row)))
	}
	return strings.Join(parts, ", ")
}

// mapAt returns a row as Go values by column.
func mapAt(rows arrow.RecordBatch, row int) map[string]any {
	values := make(map[string]any, rows.NumCols())
	for i, a := range rows.Columns() {
		values[rows.ColumnName(i)] = govalue.Get(a, row)
	}
	return values
}
