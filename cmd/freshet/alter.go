package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/cell"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

func alterCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter DB TABLE",
		Short: "Change a table's columns, defaults, indexes, expiry or name",
		Long: `Change a table's columns, defaults, indexes, expiry or name.

The flags may be repeated. They apply in the order given, all or none, and rewrite no data. The
command waits for new indexes.`,
		Example: `  freshet alter data/shop items --add colour=string --default colour=black --rename title=name
  freshet alter data/shop items --add-index price --drop-text name
  freshet alter data/shop visits --expire seen:30d`,
	}
	var steps []alterStep
	cmd.Flags().SortFlags = false
	for _, flag := range alterations {
		cmd.Flags().Func(flag.name, flag.usage, func(arg string) error {
			change, err := flag.parse(arg)
			steps = append(steps, fixed(change))
			return err
		})
	}
	cmd.Flags().Func("default", "what a row without a column gets, as do the stored rows after --add: `COL=VALUE`", func(arg string) error {
		step, err := parseDefault(arg)
		steps = append(steps, step)
		return err
	})
	cmd.Flags().BoolFunc("drop-expiry", "let no more rows expire; those that have stay gone", func(arg string) error {
		if arg != "true" {
			return errors.New("it takes no value")
		}
		steps = append(steps, fixed(freshet.SetExpiry(freshet.Expiry{})))
		return nil
	})
	writer := addWriterFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		if len(steps) == 0 {
			return usagef("name a change, such as --add COL=TYPE")
		}
		return a.usingTable(ctx, args[0], args[1], writer.options(), func(t table) error {
			var changes []freshet.Change
			for _, step := range steps {
				change, err := step(t, changes)
				if err != nil {
					return err
				}
				changes = append(changes, change)
			}
			if err := t.Alter(ctx, changes...); err != nil {
				return err
			}
			if err := t.db.WaitForIndexes(ctx); err != nil {
				return fmt.Errorf("the table is altered, but its indexes are not finished: %w", err)
			}
			return nil
		})
	})
}

// An alterStep returns the change of one flag, given the table and the changes of the flags before it.
type alterStep func(t table, earlier []freshet.Change) (freshet.Change, error)

func fixed(change freshet.Change) alterStep {
	return func(table, []freshet.Change) (freshet.Change, error) { return change, nil }
}

// parseDefault reads COL=VALUE. What the value means depends on the type that the column has by then.
func parseDefault(arg string) (alterStep, error) {
	name, text, ok := strings.Cut(arg, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return nil, errors.New("give COL=VALUE, such as stock=0")
	}
	return func(t table, earlier []freshet.Change) (none freshet.Change, _ error) {
		spec, err := t.specAfter(earlier...)
		if err != nil {
			return none, err
		}
		fields, ok := spec.Schema.FieldsByName(name)
		if !ok {
			return none, fmt.Errorf("table %q has no column %q to give a default (for a new one, put --add first)", t.Name(), name)
		}
		value, err := cell.ParseValue(fields[0], text)
		if err != nil {
			return none, fmt.Errorf("--default: %w", err)
		}
		return freshet.SetDefault(name, govalue.Get(value, 0)), nil
	}, nil
}

// specAfter returns the definition that some changes would give the table. It writes nothing.
func (t table) specAfter(changes ...freshet.Change) (freshet.TableSpec, error) {
	if len(changes) == 0 {
		return t.spec, nil
	}
	var trial freshet.Batch
	altered := trial.Alter(t.Table, changes...)
	if err := trial.Err(); err != nil {
		return t.spec, err
	}
	return altered.Spec()
}

// A changeParser reads the argument of a flag that stands for one change.
type changeParser func(arg string) (freshet.Change, error)

var alterations = []struct {
	name, usage string
	parse       changeParser
}{
	{"add", "add `COL=TYPE`, which is NULL in the stored rows unless --default follows", func(arg string) (freshet.Change, error) {
		f, err := cell.ParseField(arg)
		return freshet.AddColumn(f), err
	}},
	{"drop", "drop a `COLUMN` and its indexes", ofName(freshet.DropColumn)},
	{"rename", "rename a column: `OLD=NEW`", func(arg string) (freshet.Change, error) {
		from, to, err := parseRename(arg)
		return freshet.RenameColumn(from, to), err
	}},
	{"widen", "give a column a type that holds all its values: `COL=TYPE`", func(arg string) (freshet.Change, error) {
		f, err := cell.ParseField(arg)
		return freshet.WidenColumn(f.Name, f.Type), err
	}},
	{"allow-null", "let a `COLUMN` be NULL", ofName(freshet.AllowNull)},
	{"add-vector", "index `COL[:METRIC]` for --near, by l2 (the default), cosine or dot", ofVector(freshet.AddIndex)},
	{"add-coder-vector", "index `COL[:METRIC]` with coder/hnsw instead of Freshet's own graph", ofVector(freshet.AddIndex, freshet.WithCoderGraph())},
	{"add-index", "index a `COLUMN`, or a path such as meta->>'lang', for filters and sorts", ofColumn(freshet.AddIndex, freshet.OrderedIndex)},
	{"add-text", "index `COL[:LANGUAGE]` for --match and --query", func(arg string) (freshet.Change, error) {
		return freshet.AddIndex(textIndex(arg)), nil
	}},
	{"drop-vector", "drop the vector index of a `COLUMN`", ofVector(freshet.DropIndex)},
	{"drop-index", "drop the ordered index of a `COLUMN`", ofColumn(freshet.DropIndex, freshet.OrderedIndex)},
	{"drop-text", "drop the text index of a `COLUMN`", ofColumn(freshet.DropIndex, freshet.TextIndex)},
	{"compression", "write later generations with `zstd|none`", func(arg string) (freshet.Change, error) {
		if arg != "zstd" && arg != "none" {
			return freshet.Change{}, errors.New("choose from zstd, none")
		}
		return freshet.SetZstd(arg == "zstd"), nil
	}},
	{"keep-deletes", "let a delete hold off late rows for this `DURATION`", func(arg string) (freshet.Change, error) {
		var p period
		err := p.set(arg)
		return freshet.SetKeepDeletes(p.Duration), err
	}},
	{"rename-table", "give the table another `NAME`", ofName(freshet.RenameTable)},
	{"expire", "let each row, stored or new, expire some time after a timestamp: `COL:DURATION`", func(arg string) (freshet.Change, error) {
		expiry, err := parseExpiry(arg)
		return freshet.SetExpiry(expiry), err
	}},
	{"drop-default", "remove the default of a `COLUMN`; stored rows keep their values", func(arg string) (freshet.Change, error) {
		return freshet.SetDefault(arg, nil), nil
	}},
}

func ofName(change func(string) freshet.Change) changeParser {
	return func(name string) (freshet.Change, error) { return change(name), nil }
}

func ofVector(change func(freshet.Index) freshet.Change, opts ...freshet.IndexOption) changeParser {
	return func(arg string) (freshet.Change, error) {
		index, err := vectorIndex(arg, opts...)
		return change(index), err
	}
}

func ofColumn(change func(freshet.Index) freshet.Change, index func(string, ...freshet.IndexOption) freshet.Index) changeParser {
	return func(column string) (freshet.Change, error) { return change(index(column)), nil }
}

func dropCommand(a *app) *cobra.Command {
	return a.writerCommand(&cobra.Command{
		Use:     "drop DB TABLE",
		Short:   "Remove a table; tags keep it, and gc frees it",
		Example: "  freshet drop data/shop items",
	}, func(ctx context.Context, db *freshet.DB, args []string) error { return db.DropTable(ctx, args[1]) })
}
