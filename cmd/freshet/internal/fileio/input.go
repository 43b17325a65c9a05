package fileio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/textfile"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/column"
)

// Input is a list of files that are read as one. It is not safe for concurrent use.
type Input struct {
	opts     Options
	style    cell.Style
	types    []arrow.Field
	files    []*file
	noticed  map[string]bool
	spools   []*os.File
	numbered int64
	defaults map[string]arrow.Array // by column, of one row each
}

// file is one input, and what earlier passes have learnt of it.
type file struct {
	path, name string
	size       int64 // -1 for a pipe
	pipe       *pipe // once it is open
	table      bool  // it is for Options.OpenTable
	layout     textfile.Layout
	repeat     int64                 // the first line that repeats the header
	renamed    map[string]bool       // those of Options.Renames that it has
	styles     map[string]cell.Style // by column name; nil until the file has been surveyed
}

// ErrOption marks the errors of Open that are about the options.
var ErrOption = errors.New("bad option")

// Open checks the options, and that the files exist. The path "-" is standard input.
func Open(paths []string, opts Options) (*Input, error) {
	opts.setDefaults()
	layout, style, err := opts.parse()
	if err != nil {
		return nil, errs.New(ErrOption, "%w", err)
	}
	in := &Input{opts: opts, style: style, noticed: map[string]bool{}}
	for _, spec := range opts.Types {
		f, err := cell.ParseField(spec)
		if err != nil {
			return nil, errs.New(ErrOption, "--type: %w", err)
		}
		in.types = append(in.types, f)
	}
	for i, path := range paths {
		f := &file{path: path, name: path, size: -1, layout: layout, renamed: map[string]bool{}}
		in.files = append(in.files, f)
		if path == "-" {
			if slices.Contains(paths[:i], "-") {
				return nil, errs.Invalid("standard input is named twice")
			}
			f.name = "standard input"
			continue
		}
		switch info, err := os.Stat(path); {
		case strings.Contains(path, "://") || err == nil && info.IsDir():
			f.table, f.size = true, 0
		case errors.Is(err, fs.ErrNotExist):
			return nil, errs.New(errs.ErrNotFound, "%s: no such file", path)
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			f.size = info.Size()
		}
	}
	return in, nil
}

// NumberAfter makes the row numbers start after n, instead of at 1.
func (in *Input) NumberAfter(n int64) { in.numbered = n }

// UseDefaults gives, by column, the one row that stands for a field which a JSON object lacks. It
// also leaves room in each batch for those that a write will add.
func (in *Input) UseDefaults(defaults map[string]arrow.Array) {
	size := 1
	for _, value := range defaults {
		size += column.Size(value.Data(), 0, 1)
	}
	in.defaults, in.opts.BatchRows = defaults, min(in.opts.BatchRows, max(1, in.opts.BatchBytes/size))
}

// Close stops reading pipes, and removes the temporary copies.
func (in *Input) Close() error {
	var err error
	for _, f := range in.files {
		if f.pipe != nil {
			f.pipe.close()
		}
	}
	for _, spool := range in.spools {
		err = errors.Join(err, spool.Close())
		_ = os.Remove(spool.Name()) // already gone, except on Windows
	}
	in.files, in.spools = nil, nil
	return err
}

// tempFile returns a file that lasts until Close.
func (in *Input) tempFile() (*os.File, error) {
	tmp, err := os.CreateTemp("", "freshet-input-")
	if err != nil {
		return nil, fmt.Errorf("making a temporary copy: %w", err)
	}
	_ = os.Remove(tmp.Name()) // where an open file can be removed, not even a kill leaves it behind
	in.spools = append(in.spools, tmp)
	return tmp, nil
}

// spool copies a stream to a temporary file.
func (in *Input) spool(src io.Reader) (*io.SectionReader, error) {
	tmp, err := in.tempFile()
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(tmp, src)
	return io.NewSectionReader(tmp, 0, size), err
}

// pass opens each file in turn and hands it to read.
func (in *Input) pass(ctx context.Context, known *cell.Names, read func(*source) error) error {
	var before, total int64
	for _, f := range in.files {
		total += f.size
		if f.size < 0 {
			total = -1
			break
		}
	}
	for _, f := range in.files {
		src, err := in.open(ctx, f, known)
		if err != nil {
			return f.explain(err)
		}
		src.report = func() { in.opts.Progress(before+src.position(), total) }
		err = read(src)
		src.close()
		if f.repeat > 0 {
			in.notice("%s repeats the header, and is read as a row (name joined files one by one instead)", f.line(f.repeat))
		}
		if err != nil {
			return f.explain(err)
		}
		if src.rows != nil && src.rows.GuessedEncoding() {
			in.notice("%s is not UTF-8, and was read as Windows-1252 (see --encoding)", f.name)
		}
		before += max(f.size, src.position())
		in.opts.Progress(before, total)
	}
	for _, from := range slices.Sorted(maps.Keys(in.opts.Renames)) {
		if !slices.ContainsFunc(in.files, func(f *file) bool { return f.renamed[from] }) {
			in.notice("the input has no column spelt %q, so --rename did nothing", from)
		}
	}
	return nil
}

func (in *Input) notice(format string, args ...any) {
	if message := fmt.Sprintf(format, args...); in.opts.Notice != nil && !in.noticed[message] {
		in.noticed[message] = true
		in.opts.Notice(message)
	}
}

// explain puts the file, and the line or row if there is one, in front of an error.
func (f *file) explain(err error) error {
	if e, ok := errors.AsType[*textfile.Error](err); ok {
		return errs.Invalid("%s: %w", f.line(e.Line), e.Err)
	} else if e, ok := errors.AsType[*errs.RowError](err); ok {
		return errs.Invalid("%s: %w", f.row(int64(e.Row)), inColumn(e.Column, e.Err))
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

func inColumn(name string, err error) error { return fmt.Errorf("column %q: %w", name, err) }

func (f *file) line(n int64) cell.Place { return cell.Place{File: f.name, Line: n} }

// row is line for a file that has no lines. It takes an index, and counts from 1.
func (f *file) row(i int64) string { return f.name + " row " + cell.Thousands(i+1) }
