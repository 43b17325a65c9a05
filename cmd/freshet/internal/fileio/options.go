package fileio

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/textfile"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// Format is a file format, by the name that flags use.
type Format string

// The formats. Table is only written; JSON and TSV are only read.
const (
	Table   Format = "table"
	JSONL   Format = "jsonl"
	JSON    Format = "json"
	CSV     Format = "csv"
	TSV     Format = "tsv"
	Arrow   Format = "arrow"
	Parquet Format = "parquet"
)

// Options says how to read, and what is zero is found from the files. Open checks the fields that hold free
// text; a flag that takes one of a few words has checked its own.
type Options struct {
	Format     Format
	Encoding   string   // such as windows-1251
	Delimiter  string   // one character, or "tab"
	HeaderLine int      // from 1
	Decimal    string   // "point" or "comma"
	Dates      string   // "dmy" or "mdy"
	Nulls      []string // CSV cells that stand for NULL, besides the empty one

	DateNumbers string // one of [cell.DateNumbers]: what a number means in a column of dates or timestamps
	YearsFrom   int    // the first of the hundred years that two digits can stand for

	// Renames gives columns other names than the files do, before anything else refers to them.
	Renames map[string]string

	// Types, Vectors, Key and Names are for Infer. Each column that they name must be in the input, and
	// takes the spelling given here.
	Types   []string // COL=TYPE
	Vectors []string // columns of number arrays that become vectors
	Key     []string // columns in which no two values that are spelt differently may become one
	Names   []string // other columns that the command line names

	// RowNumber names an int64 column to add, which counts the rows of all files.
	RowNumber string

	// IgnoreUnknown skips columns that the schema lacks, where otherwise they are an error.
	IgnoreUnknown bool
	// CanEvolve says that the command has --evolve, for the error about such a column to name.
	CanEvolve bool
	// Patch cuts batches where JSON rows change their set of fields, so that a missing field is never NULL.
	Patch bool

	BatchRows  int // 65,536 by default
	BatchBytes int // roughly; 8 MiB by default

	Stdin io.Reader // what "-" reads
	// RefuseEmptyPipe makes it an error if a pipe ends before its first byte. That is what a sender leaves
	// if it is killed with its rows still in a buffer, and it would pass for text with no rows.
	RefuseEmptyPipe bool

	// OpenTable reads a path that is a folder or a URL. It is called once in each pass.
	OpenTable func(ctx context.Context, path string) (array.RecordReader, error)

	// Progress is told the bytes read, from zero in each pass. The total is -1 if there is a pipe.
	Progress func(read, total int64)
	// Notice is told, once each, of choices that the user might not expect, such as a skipped title.
	Notice func(message string)

	encoding  encoding.Encoding // what Encoding names, or nil
	keysTried int               // the most values of a key column that Infer keeps, to compare them
}

func (o *Options) setDefaults() {
	o.BatchRows = cmp.Or(max(o.BatchRows, 0), 1<<16)
	o.BatchBytes = cmp.Or(max(o.BatchBytes, 0), 8<<20)
	o.keysTried = cmp.Or(o.keysTried, 1<<21)
	if o.Progress == nil {
		o.Progress = func(_, _ int64) {}
	}
}

// parse checks the options, and returns what they fix of each file's layout and style.
func (o *Options) parse() (layout textfile.Layout, style cell.Style, err error) {
	layout.HeaderLine = int64(o.HeaderLine)
	switch d := o.Delimiter; {
	case d == "tab" || d == `\t`:
		layout.Delimiter = '\t'
	case len(d) == 1 && d[0] < 0x80 && !strings.Contains("\x00\"\r\n", d):
		layout.Delimiter = d[0]
	case d != "":
		return layout, style, errs.Invalid("--delimiter is one ASCII character or the word tab, not %q", d)
	}
	style.Decimal = map[string]byte{"point": '.', "comma": ','}[o.Decimal]
	style.Dates = map[string]temporal.Order{"dmy": temporal.DayFirst, "mdy": temporal.MonthFirst}[o.Dates]
	style.DatesGiven = o.Dates != ""
	style.DateNumbers = o.DateNumbers
	style.FirstYear = o.YearsFrom
	if o.YearsFrom != 0 && (o.YearsFrom < 1000 || o.YearsFrom > 9900) {
		return layout, style, errs.Invalid("--years-from is a year of four digits, such as 1950, not %d", o.YearsFrom)
	}
	// The names are those of the web, where Python's latin-1 has no hyphen.
	if o.encoding, err = htmlindex.Get(strings.Replace(o.Encoding, "latin-1", "latin1", 1)); err != nil && o.Encoding != "" {
		return layout, style, errs.Invalid("unknown encoding %q; some known ones: utf-8, utf-16le, windows-1252, windows-1251, shift_jis, gbk", o.Encoding)
	}
	return layout, style, nil
}
