package main

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/alter"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/lake"
)

// addInputFlags adds the flags that say how a file is read. It returns o, which they set.
func addInputFlags(cmd *cobra.Command, o *fileio.Options) *fileio.Options {
	f := cmd.Flags()
	choiceFlag(cmd, &o.Format, "input-format", "csv, tsv, json, jsonl, parquet or arrow (default: by content, then name)",
		"csv", "tsv", "json", "jsonl", "parquet", "arrow")
	f.StringVar(&o.Encoding, "encoding", "", "the `NAME` of the text's encoding, such as windows-1251")
	f.StringVar(&o.Delimiter, "delimiter", "", "the `CHAR` between CSV cells, or the word tab")
	f.Var(atLeast(&o.HeaderLine, 1), "header-line", "the line of the CSV header")
	choiceFlag(cmd, &o.Decimal, "decimal", "point or comma: which of them starts a fraction", "point", "comma")
	choiceFlag(cmd, &o.Dates, "dates", "dmy or mdy: how to read 01/02/2024", "dmy", "mdy")
	choiceFlag(cmd, &o.DateNumbers, "date-numbers", "excel, excel1904, unix, unix-ms or yyyymmdd: how to read a number as a date",
		cell.DateNumbers...)
	f.IntVar(&o.YearsFrom, "years-from", 0, "read a year of two digits as one of the hundred from this `YEAR`, such as 1950")
	f.StringArrayVar(&o.Nulls, "null", nil, "CSV `TEXT` that stands for NULL (repeatable)")
	o.Renames = map[string]string{}
	f.Func("rename", "read a column under another name: `OLD=NEW` (repeatable)", func(arg string) error {
		from, to, err := alter.ParseRename(arg)
		o.Renames[from] = to
		return err
	})
	return o
}

// openInput opens files to read. How far it has got is shown once the console is given a step.
func (a *app) openInput(paths []string, opts fileio.Options) (*fileio.Input, error) {
	opts.Stdin = a.stdin
	opts.OpenTable = func(ctx context.Context, path string) (array.RecordReader, error) {
		return scanLake(ctx, path, lake.Query{})
	}
	opts.Notice = func(message string) { a.stderr.say("note: %s", message) }
	if _, typed := terminalWidth(a.stdin); !typed || !slices.Contains(paths, "-") {
		opts.Progress = a.stderr.progress
	}
	in, err := fileio.Open(paths, opts)
	if errors.Is(err, fileio.ErrOption) {
		err = usageError{err}
	}
	return in, err
}
