package main

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/query/filter"
)

// selection is the flags that choose rows and columns.
type selection struct {
	where   string
	args    []any
	columns []string
	limit   int
	count   bool
	none    bool // --limit 0, where the library takes zero for no limit
}

func addColumnsFlag(cmd *cobra.Command, columns *[]string) {
	cmd.Flags().StringSliceVar(columns, "columns", nil, "the `COLUMNS` to print, in order (default all)")
}

func addWhereFlag(cmd *cobra.Command, where *string, args *[]any) {
	cmd.Flags().StringVar(where, "where", "", "only the rows that pass this `FILTER`, a SQL condition")
	addArgFlag(cmd, args)
}

// addArgFlag adds --arg. Each is text, which a filter reads as a value of the column that it meets.
func addArgFlag(cmd *cobra.Command, args *[]any) {
	cmd.Flags().Func("arg", "the `VALUE` of the next ?, which is never read as SQL (repeatable)", func(value string) error {
		*args = append(*args, value)
		return nil
	})
}

func sortFlag(orders *[]freshet.Order) flagValue {
	return flagValue{kind: "ORDER", set: func(text string) error {
		parsed, err := filter.ParseSort(text)
		for _, o := range parsed {
			*orders = append(*orders, freshet.Order(o))
		}
		return err
	}}
}

func addSelectionFlags(cmd *cobra.Command) *selection {
	s := &selection{}
	addWhereFlag(cmd, &s.where, &s.args)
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
  freshet scan data/shop items --where 'seller = ?' --arg "$name" --sort 'price desc, title' --limit 20
  freshet scan data/shop items --at monday --format parquet > items.parquet`,
	}
	s, out := addSelectionFlags(cmd), a.addOutputFlags(cmd)
	var q freshet.Query
	cmd.Flags().Var(sortFlag(&q.Sort), "sort", "sort as SQL's ORDER BY does, such as 'a desc, b nulls first'; ties go by the key")
	cmd.Flags().StringVar(&q.After, "after", "", "go on from the `CURSOR` that the last page of this sort left on stderr")
	addAtFlag(cmd)
	addMemoryFlag(cmd)
	explain := cmd.Flags().Bool("explain", false, "print what each source read, pruned and blocked, instead of the rows")
	countParts := cmd.Flags().Bool("parts", false, "print the number of parts that the scan can be split into")
	parts := cmd.Flags().IntSlice("part", nil, "read only part `N`, from 0; parts hold still under --at (repeatable)")
	cmd.MarkFlagsMutuallyExclusive("parts", "count")
	cmd.MarkFlagsMutuallyExclusive("parts", "explain")
	cmd.MarkFlagsMutuallyExclusive("parts", "part")
	return doing(cmd, func(ctx context.Context, args []string) error {
		if q.After != "" && q.Sort == nil {
			return usagef("--after needs the --sort of its page")
		}
		q.Where, q.Args, q.Columns, q.Limit, q.Parts = s.where, s.args, s.columns, s.limit, *parts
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
			if *explain {
				return out.explain(r)
			}
			if err = s.print(out, r); err == nil && r.Cursor() != "" {
				a.stderr.say("cursor: %s", r.Cursor())
			}
			return err
		})
	})
}
