package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

func getCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get DB TABLE KEY...",
		Short: "Print rows by key",
		Long: `Print the row of each key. A key of several columns takes one argument for each, in order.

If a key has no row, the others are printed and the exit status is 1.`,
		Example: `  freshet get data/shop items 42 43
  freshet get data/shop stock oslo 42
  freshet get data/shop items -- -7`,
	}
	var columns []string
	addColumnsFlag(cmd, &columns)
	addAtFlag(cmd)
	out := a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		return a.readingTable(cmd, args, func(t table) error { return get(ctx, t, args[2:], trimmed(columns), out) })
	})
}

func get(ctx context.Context, t table, args, columns []string, out *output) error {
	keys, err := parseKeys(t.spec, args)
	if err != nil {
		return err
	}
	rows, err := t.GetMany(ctx, keys...)
	if err != nil {
		return err
	}
	var absent []string
	for i, row := range rows {
		if n := len(t.spec.Key); !row.Exists() {
			absent = append(absent, strings.Join(args[i*n:(i+1)*n], " "))
		}
	}
	batch, err := batchOf(t.spec.Schema, columns, slices.DeleteFunc(rows, func(r freshet.Row) bool { return !r.Exists() }))
	if err != nil {
		return err
	}
	if err := out.batch(batch); err != nil || len(absent) == 0 {
		return err
	}
	return fmt.Errorf("table %q has no row with the key %s", t.Name(), strings.Join(absent, ", nor "))
}

// parseKeys reads arguments as keys for GetMany.
func parseKeys(spec freshet.TableSpec, args []string) (keys []any, err error) {
	if len(args)%len(spec.Key) != 0 {
		return nil, usagef("each key takes %d arguments (%s), and there are %d", len(spec.Key), strings.Join(spec.Key, ", "), len(args))
	}
	for texts := range slices.Chunk(args, len(spec.Key)) {
		key := make([]any, len(texts))
		for i, text := range texts {
			value, err := cell.ParseValue(fieldOf(spec.Schema, spec.Key[i]), text)
			if err != nil {
				return nil, err
			}
			key[i] = govalue.Get(value, 0)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// batchOf returns some columns of rows, or all if none is named.
func batchOf(schema *arrow.Schema, columns []string, rows []freshet.Row) (_ arrow.RecordBatch, err error) {
	fields := schema.Fields()
	if len(columns) > 0 {
		fields = nil
	}
	for _, name := range columns {
		named, ok := schema.FieldsByName(name)
		if !ok {
			return nil, fmt.Errorf("the table has no column %q", name)
		}
		fields = append(fields, named[0])
	}
	arrays, values := make([]arrow.Array, len(fields)), make([]any, len(rows))
	for i, f := range fields {
		for r, row := range rows {
			values[r] = row.Value(f.Name)
		}
		if arrays[i], err = govalue.Array(f, values...); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(rows))), nil
}
