package fileio

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/klauspost/compress/gzip"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/columnar"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/textfile"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/foreign"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// source is a file being read. It has either rows or batches.
type source struct {
	*stream
	file    *file
	rows    *textfile.Reader
	batches *foreign.Reader
	style   cell.Style // of a column that nothing is known about
	renames map[string]string
	report  func() // progress
}

var extensions = map[string]Format{
	".csv": CSV, ".tsv": TSV, ".tab": TSV, ".json": JSON, ".jsonl": JSONL, ".ndjson": JSONL,
	".parquet": Parquet, ".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow,
}

var unsupported = map[string]string{
	"PK\x03\x04":       "a zip archive or a spreadsheet; unpack it, or save the sheet as CSV",
	"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
	"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
	"\xfd7zX":          "compressed with xz; unpack it first",
	"BZh9":             "compressed with bzip2; unpack it first",
}

func (in *Input) open(ctx context.Context, f *file, known *cell.Names) (*source, error) {
	src := &source{file: f, style: in.style, renames: in.opts.Renames, report: func() {}}
	if f.table {
		r, err := in.opts.OpenTable(ctx, f.path)
		if err != nil {
			return nil, err
		}
		src.stream, src.batches = &stream{ctx: ctx, close: r.Release}, foreign.Trust(r)
		return src, nil
	}
	bytes, err := in.openBytes(ctx, f)
	if err != nil {
		return nil, err
	}
	src.stream, src.style.AssumePoint = bytes, true
	if err := in.recognize(src, known); err != nil {
		src.close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return src, nil
}

// recognize gives the source its reader. What the content proves counts for more than the file's name.
func (in *Input) recognize(src *source, known *cell.Names) error {
	content, section := bufio.NewReaderSize(src.stream, 64<<10), src.section
	head, err := magic(content)
	if err == nil && strings.HasPrefix(head, "\x1f\x8b") {
		var unzipped *gzip.Reader
		if unzipped, err = gzip.NewReader(content); err != nil {
			return gzipError(err)
		}
		content, section = bufio.NewReaderSize(gzipReader{unzipped}, 64<<10), nil
		head, err = magic(content)
	}
	if err != nil {
		return err
	}
	named := extensions[filepath.Ext(strings.TrimSuffix(strings.ToLower(src.file.path), ".gz"))]
	format := in.opts.Format
	isParquet := len(head) > 4 && strings.HasPrefix(head, "PAR1") && head[4] < ' ' && !strings.ContainsAny(head[4:5], "\t\r\n")
	isArrowFile := head == "ARROW1\x00"
	switch {
	case format != "":
	case isParquet:
		format = Parquet
	case isArrowFile || head == "\xff\xff\xff\xff":
		format = Arrow
	case unsupported[head] != "":
		return errs.Invalid("it is %s", unsupported[head])
	case named == Parquet || named == Arrow:
		format = named
	}
	if format != Parquet && format != Arrow {
		return in.openText(src, content, named, known)
	}
	if format == Arrow && !isArrowFile {
		if section != nil {
			if err := foreign.CheckStream(section); err != nil {
				return err
			}
		}
		src.batches, err = foreign.NewStream(content)
		return err
	}
	if section == nil { // these two are read from their end
		if section, err = in.spool(content); err != nil {
			return err
		}
	}
	if format == Parquet {
		src.batches, err = columnar.NewParquet(section, in.opts.BatchRows, in.opts.BatchBytes)
	} else {
		src.batches, err = foreign.NewFile(section)
	}
	return err
}

// magic returns the first four bytes, and more only where they could matter, since a pipe may pause.
func magic(r *bufio.Reader) (string, error) {
	head, err := r.Peek(4)
	if bytes.Equal(head, []byte("PAR1")) || bytes.Equal(head, []byte("ARRO")) {
		head, err = r.Peek(7)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return string(head), err
}

func (in *Input) openText(src *source, content *bufio.Reader, named Format, known *cell.Names) error {
	text, err := textfile.Decode(content, in.opts.encoding)
	if err != nil {
		return err
	}
	format := in.opts.Format
	if format == "" {
		format = named
		if isJSON, err := text.StartsJSON(); err != nil {
			return err
		} else if isJSON {
			format = JSON
		}
	}
	if format == JSON || format == JSONL {
		src.rows = textfile.NewJSON(text)
		return nil
	}
	f := src.file
	opts := textfile.CSVOptions{Layout: f.layout, Fallback: ',', Nulls: in.opts.Nulls, Stalls: src.stalls}
	if format == TSV {
		opts.Fallback = '\t'
	}
	if in.opts.Format == TSV {
		opts.Delimiter = cmp.Or(opts.Delimiter, '\t')
	}
	if known != nil {
		opts.Known = func(name string) bool { _, ok := known.Find(name); return ok }
	}
	if src.rows, f.layout, err = textfile.NewCSV(text, opts); err != nil {
		return err
	}
	if f.layout.Skipped > 0 {
		in.notice("%s is taken as the header, and the text above it is skipped (see --header-line and --delimiter)", f.line(f.layout.HeaderLine))
	}
	if f.layout.Doubtful {
		in.notice("%s is taken as the header, though it has a number in it (if it is a row, add a header)", f.line(f.layout.HeaderLine))
	}
	src.style.AssumePoint = f.layout.Delimiter != ';'
	return nil
}

// position returns how many of the file's bytes have been dealt with.
func (src *source) position() int64 {
	if src.batches != nil && src.batches.Done > 0 && src.file.size >= 0 {
		return int64(src.batches.Done * float64(src.file.size))
	}
	return src.read
}

// eachRow calls visit for each row of a text file.
func (src *source) eachRow(visit func() error) error {
	for reported := src.read; ; {
		err := src.rows.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			if src.file.repeat == 0 && src.repeatsHeader() {
				src.file.repeat = src.rows.Line
			}
			err = visit()
		}
		if err != nil {
			return err
		}
		if reported != src.read {
			reported = src.read
			src.report()
		}
	}
}

// repeatsHeader reports whether the current row is the CSV header again, as in files that were joined.
func (src *source) repeatsHeader() bool {
	if src.file.layout.Delimiter == 0 || len(src.rows.Names) < 2 {
		return false
	}
	for i, name := range slices.Backward(src.rows.Names) {
		text, marked := bytes.CutPrefix(src.rows.Values[i].Text, []byte("\ufeff"))
		if marked { // the mark hid any quotes from the parser
			text = bytes.Trim(text, `"`)
		}
		if string(bytes.TrimSpace(text)) != name {
			return false
		}
	}
	return true
}

// eachBatch calls visit for each batch of a columnar file, with the number of rows before it.
func (src *source) eachBatch(visit func(batch arrow.RecordBatch, before int64) error) error {
	for before := int64(0); ; {
		batch, err := src.batches.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err = cmp.Or(src.ctx.Err(), err); err == nil {
			err = visit(batch, before)
		}
		if err != nil {
			return err
		}
		before += batch.NumRows()
		src.report()
	}
}

// names returns the columns' names. One without a name is called after its position.
func (src *source) names() (names []string, unnamed []bool) {
	if src.rows != nil {
		names = append(names, src.rows.Names...)
	} else {
		for _, f := range src.batches.Schema.Fields() {
			names = append(names, f.Name)
		}
	}
	unnamed = make([]bool, len(names))
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		if names[i] == "" {
			names[i], unnamed[i] = fmt.Sprintf("column_%d", i+1), true
		}
		if to, ok := src.renames[names[i]]; ok {
			src.file.renamed[names[i]] = true
			names[i], unnamed[i] = to, false
		}
	}
	return names, unnamed
}

// fault places an error at the current line, or at the file if it has no lines.
func (src *source) fault(err error) error {
	if src.rows == nil {
		return errs.Invalid("%w", err)
	}
	return &textfile.Error{Line: src.rows.Line, Err: err}
}

type gzipReader struct{ src io.Reader }

func (r gzipReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // io.EOF must pass unwrapped
		err = gzipError(err)
	}
	return n, err
}

func gzipError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errs.Invalid("the gzip data is cut short")
	}
	return errs.Invalid("unpacking it: %w", err)
}
