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
	"github.com/freshet-db/freshet/scan"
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

// An explained reader says what it has done.
type explained interface {
	array.RecordReader
	Explain() []scan.Report
	Plan() string
}

// explain reads to the end, releases the reader, and prints its report on each source, with any plan.
func (o *output) explain(r explained) error {
	defer r.Release()
	for r.Next() { // only the report is wanted
	}
	if err := r.Err(); err != nil {
		return err
	}
	if r.Plan() == "" {
		return o.structs(r.Explain())
	}
	type planned struct {
		scan.Report
		Plan string
	}
	var rows []planned
	for _, report := range r.Explain() {
		rows = append(rows, planned{report, r.Plan()})
	}
	if rows == nil {
		return o.structs([]struct{ Plan string }{{r.Plan()}})
	}
	return o.structs(rows)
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
