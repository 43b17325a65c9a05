package fileio

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/textfile"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// WriteOptions says how to write.
type WriteOptions struct {
	Format Format // Table, JSONL, CSV, Arrow or Parquet
	// Terminal says that the output is one. CSV then has control characters escaped, as Table and JSONL
	// always do, and Arrow and Parquet are refused.
	Terminal bool
	// Width is the most columns that a line of a Table may take. With zero, no value is shortened.
	Width int
	// Spreadsheet puts an apostrophe before CSV text that a spreadsheet would take for a formula.
	Spreadsheet bool
}

// Writer writes batches of one schema. It keeps no batch after Write returns.
type Writer struct {
	out    *bufio.Writer
	schema *arrow.Schema
	format encoder
}

// encoder is one output format. Errors of the output itself stay in the bufio.Writer.
type encoder interface {
	Write(arrow.RecordBatch) error
	Close() error
}

// NewWriter returns a writer for a schema of storage types. It never closes w.
func NewWriter(w io.Writer, schema *arrow.Schema, opts WriteOptions) (_ *Writer, err error) {
	out := bufio.NewWriterSize(w, 64<<10)
	var format encoder
	switch name := opts.Format; {
	case name == Table:
		format = newTable(out, schema, opts.Width)
	case name == JSONL:
		format = lineEncoder{out, cell.ObjectFormatter}
	case name == CSV:
		_, _ = out.Write(opts.csvHeader(schema)) // out keeps its error
		format = lineEncoder{out, opts.csvRows}
	case opts.Terminal:
		return nil, errs.Invalid("--format %s is binary; send it to a file or a pipe", name)
	case name == Arrow:
		format = ipc.NewWriter(out, ipc.WithSchema(schema))
	default:
		if format, err = newParquet(out, schema); err != nil {
			return nil, err
		}
	}
	return &Writer{out, schema, format}, nil
}

// Write adds a batch.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	if int(batch.NumCols()) != w.schema.NumFields() {
		return fmt.Errorf("a batch has %d columns, and the output %d", batch.NumCols(), w.schema.NumFields())
	}
	for i, a := range batch.Columns() {
		if f := w.schema.Field(i); !arrow.TypeEqual(a.DataType(), f.Type) {
			return fmt.Errorf("column %q of a batch is %s, and of the output %s", f.Name, a.DataType(), f.Type)
		}
	}
	if err := w.format.Write(array.NewRecordBatch(w.schema, batch.Columns(), batch.NumRows())); err != nil {
		return err
	}
	_, err := w.out.Write(nil) // any error so far
	return err
}

// Flush sends on the rows written so far, for a reader that follows them. It fixes the widths of a
// table's columns. Parquet cannot be read before Close.
func (w *Writer) Flush() error {
	if t, ok := w.format.(*table); ok && len(t.held) > 0 {
		t.release()
	}
	return w.out.Flush()
}

// Close ends the output. After a failure, call Flush instead, so that Arrow and Parquet do not look whole.
func (w *Writer) Close() error { return cmp.Or(w.format.Close(), w.out.Flush()) }

// lineEncoder writes a line for each row of a batch, as the formatter for that batch spells it.
type lineEncoder struct {
	out       *bufio.Writer
	formatter func(arrow.RecordBatch) cell.Formatter
}

func (lineEncoder) Close() error { return nil }

func (e lineEncoder) Write(batch arrow.RecordBatch) error {
	format := e.formatter(batch)
	var line []byte
	for row := range int(batch.NumRows()) {
		line, _ = format(line[:0], row)
		line = append(line, '\n')
		if _, err := e.out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

func (opts *WriteOptions) csvHeader(schema *arrow.Schema) (line []byte) {
	for i, f := range schema.Fields() {
		if i > 0 {
			line = append(line, ',')
		}
		line = opts.appendCell(line, []byte(f.Name), true)
	}
	return append(line, '\n')
}

func (opts *WriteOptions) csvRows(batch arrow.RecordBatch) cell.Formatter {
	formats := formatters(batch)
	isText := make([]bool, len(formats))
	for i, a := range batch.Columns() {
		isText[i] = arrow.IsBaseBinary(a.DataType().ID()) || a.DataType().ID() == arrow.FIXED_SIZE_BINARY
	}
	var text []byte
	return func(line []byte, row int) ([]byte, cell.Kind) {
		for i, format := range formats {
			if i > 0 {
				line = append(line, ',')
			}
			var kind cell.Kind
			switch text, kind = format(text[:0], row); kind {
			case cell.Literal:
				line = append(line, text...)
			case cell.String, cell.Nested:
				line = opts.appendCell(line, text, isText[i])
			}
		}
		if len(line) < len(formats) { // only commas, which would pass for an empty line
			line = append(line, textfile.NullCell...)
		}
		return line, cell.Untyped
	}
}

func (opts *WriteOptions) appendCell(line, text []byte, isText bool) []byte {
	if opts.Spreadsheet && isText && startsFormula(text) {
		text = append([]byte{'\''}, text...)
	}
	if opts.Spreadsheet && isText && bytes.ContainsAny(text, ";\t\r\n") {
		text = laterFormula.ReplaceAll(text, []byte("$1'$2"))
	}
	if opts.Terminal {
		text = cell.AppendHarmless(nil, text)
	}
	if !textfile.NeedsQuotes(text) {
		return append(line, text...)
	}
	line = append(line, '"')
	for _, c := range text {
		line = append(line, c)
		if c == '"' {
			line = append(line, c)
		}
	}
	return append(line, '"')
}

// laterFormula matches where a spreadsheet that splits at semicolons or tabs would start a cell with a formula.
// To such a one, the quote that opens our cell is in the middle of its own, and protects nothing.
var laterFormula = regexp.MustCompile(`([;\t\r\n][ "]*)([-=+@＝＋－＠])`)

func startsFormula(text []byte) bool {
	return bytes.IndexAny(text, "\t\r\n") == 0 || bytes.IndexAny(bytes.TrimSpace(text), "=+-@＝＋－＠") == 0
}

func formatters(batch arrow.RecordBatch) []cell.Formatter {
	formats := make([]cell.Formatter, batch.NumCols())
	for i, a := range batch.Columns() {
		formats[i] = cell.NewFormatter(batch.Schema().Field(i), a)
	}
	return formats
}
