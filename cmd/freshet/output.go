package main

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// output prints rows as a command's flags ask.
type output struct {
	app         *app
	format      fileio.Format
	spreadsheet bool
}

func (a *app) addOutputFlags(cmd *cobra.Command) *output {
	o := &output{app: a}
	choiceFlag(cmd, &o.format, "format", "table, jsonl, csv, arrow or parquet (default: table on a terminal, else jsonl)",
		"table", "jsonl", "csv", "arrow", "parquet")
	cmd.Flags().BoolVar(&o.spreadsheet, "spreadsheet", false, "write CSV in which no text can pass for a formula")
	return o
}

// rows prints what fill writes. If fill fails, Arrow and Parquet are left without their end, so
// that they cannot pass for whole.
func (o *output) rows(schema *arrow.Schema, fill func(*fileio.Writer) error) error {
	opts := fileio.WriteOptions{Format: o.format, Spreadsheet: o.spreadsheet}
	opts.Width, opts.Terminal = terminalWidth(o.app.stdout)
	switch {
	case o.spreadsheet && cmp.Or(o.format, fileio.CSV) != fileio.CSV:
		return usagef("--spreadsheet writes CSV, not %s", o.format)
	case o.spreadsheet:
		opts.Format = fileio.CSV
	case opts.Terminal:
		opts.Format = cmp.Or(o.format, fileio.Table)
	default:
		opts.Format = cmp.Or(o.format, fileio.JSONL)
	}
	w, err := fileio.NewWriter(o.app.stdout, schema, opts)
	if err != nil {
		return err
	}
	if err := fill(w); err != nil {
		_ = w.Flush() // err says what matters
		return err
	}
	return w.Close()
}

func (o *output) batch(batch arrow.RecordBatch) error {
	return o.rows(batch.Schema(), func(w *fileio.Writer) error { return w.Write(batch) })
}

// stream prints the rows of a reader, and releases it.
func (o *output) stream(r array.RecordReader) error {
	defer r.Release()
	return o.rows(r.Schema(), func(w *fileio.Writer) error { return drain(w, r) })
}

// structs prints a slice of structs, with a column for each field.
func (o *output) structs(slice any) error {
	t := reflect.TypeOf(slice).Elem()
	schema, err := govalue.SchemaOf(t)
	if err != nil {
		return err
	}
	binding, err := govalue.Bind(t, schema)
	if err != nil {
		return err
	}
	batch, err := binding.Encode(slice)
	if err != nil {
		return err
	}
	return o.batch(batch)
}

// count prints a bare number, unless the counting failed.
func (o *output) count(n int64, err error) error {
	if err == nil {
		_, err = fmt.Fprintln(o.app.stdout, n)
	}
	return err
}

func drain(w *fileio.Writer, r array.RecordReader) error {
	for r.Next() {
		if err := w.Write(r.RecordBatch()); err != nil {
			return err
		}
	}
	return r.Err()
}
