package main

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

// selection is the flags that choose rows and columns.
type selection struct {
	where   string
	columns []string
	limit   int
	count   bool
	none    bool // --limit 0, where the library takes zero for no limit
}

func addColumnsFlag(cmd *cobra.Command, columns *[]string) {
	cmd.Flags().StringSliceVar(columns, "columns", nil, "the `COLUMNS` to print, in order (default all)")
}

func addWhereFlag(cmd *cobra.Command, where *string) {
	cmd.Flags().StringVar(where, "where", "", "only the rows that pass this `FILTER`, a SQL condition")
}

func addSelectionFlags(cmd *cobra.Command) *selection {
	s := &selection{}
	addWhereFlag(cmd, &s.where)
	addColumnsFlag(cmd, &s.columns)
	cmd.Flags().Var(atLeast(&s.limit, 0), "limit", "stop after this many rows; 0 prints only the header or schema")
	cmd.Flags().BoolVar(&s.count, "count", false, "print only the number of rows")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		s.columns, s.none = trimmed(s.columns), s.limit == 0 && cmd.Flag("limit").Changed
	}
	return s
}

// print prints what the selection asks for of a reader, and releases it.
func (s *selection) print(out *output, r array.RecordReader) error {
	if !s.none && !s.count {
		return out.stream(r)
	}
	defer r.Release()
	if !s.count {
		return out.rows(r.Schema(), func(*fileio.Writer) error { return r.Err() })
	}
	var n int64
	for !s.none && r.Next() {
		n += r.RecordBatch().NumRows()
	}
	return out.count(n, r.Err())
}

func scanCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan DB TABLE",
		Short: "Print the live rows that pass a filter",
		Example: `  freshet scan data/shop items --where "price < 20 AND title ILIKE '%atlas%'" --columns id,title
  freshet scan data/shop items --at monday --format parquet > items.parquet`,
	}
	s, out := addSelectionFlags(cmd), a.addOutputFlags(cmd)
	addAtFlag(cmd)
	explain := cmd.Flags().Bool("explain", false, "print what each source read, pruned and blocked, instead of the rows")
	countParts := cmd.Flags().Bool("parts", false, "print the number of parts that the scan can be split into")
	parts := cmd.Flags().IntSlice("part", nil, "read only part `N`, from 0; parts hold still under --at (repeatable)")
	cmd.MarkFlagsMutuallyExclusive("parts", "count")
	cmd.MarkFlagsMutuallyExclusive("parts", "explain")
	cmd.MarkFlagsMutuallyExclusive("parts", "part")
	return doing(cmd, func(ctx context.Context, args []string) error {
		q := freshet.Query{Where: s.where, Columns: s.columns, Limit: s.limit, Parts: *parts}
		return a.readingTable(cmd, args, func(t table) error {
			switch {
			case *countParts:
				n, err := t.Parts(ctx)
				return out.count(int64(n), err)
			case s.count && !s.none && !*explain:
				return out.count(t.Count(ctx, q))
			}
			r, err := t.Scan(ctx, q)
			if err != nil {
				return err
			}
			if !*explain {
				return s.print(out, r)
			}
			defer r.Release()
			for r.Next() { // only the report is wanted
			}
			if err := r.Err(); err != nil {
				return err
			}
			return out.structs(r.Explain())
		})
	})
}
