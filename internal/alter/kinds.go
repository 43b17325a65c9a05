package alter

import (
	"errors"
	"strings"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// A Kind is one way to change a table, which is a flag of the command.
type Kind struct {
	Name, Usage string
	Switch      bool // its only argument is "true"
	parse       parser
}

// Check reports what is wrong with an argument whatever the table.
func (k Kind) Check(arg string) error {
	_, err := k.parse(arg)
	return err
}

// A parser reads the argument of a Kind.
type parser func(arg string) (step, error)

// A step returns a change, given the table and the changes before it.
type step func(t *freshet.Table, earlier []freshet.Change) (freshet.Change, error)

func fixed(change freshet.Change) step {
	return func(*freshet.Table, []freshet.Change) (freshet.Change, error) { return change, nil }
}

// Kinds are all that there are, in the order of the command's help.
var Kinds = []Kind{
	{Name: "add", Usage: "add `COL=TYPE`, which is NULL in the stored rows unless --default follows", parse: func(arg string) (step, error) {
		f, err := cell.ParseField(arg)
		return fixed(freshet.AddColumn(f)), err
	}},
	{Name: "drop", Usage: "drop a `COLUMN` and its indexes", parse: ofName(freshet.DropColumn)},
	{Name: "rename", Usage: "rename a column: `OLD=NEW`", parse: func(arg string) (step, error) {
		from, to, err := ParseRename(arg)
		return fixed(freshet.RenameColumn(from, to)), err
	}},
	{Name: "widen", Usage: "give a column a type that holds all its values: `COL=TYPE`", parse: func(arg string) (step, error) {
		f, err := cell.ParseField(arg)
		return fixed(freshet.WidenColumn(f.Name, f.Type)), err
	}},
	{Name: "allow-null", Usage: "let a `COLUMN` be NULL", parse: ofName(freshet.AllowNull)},
	{Name: "add-vector", Usage: "index `COL[:METRIC]` for --near, by l2 (the default), cosine or dot", parse: ofVector(freshet.AddIndex)},
	{
		Name: "add-coder-vector", Usage: "index `COL[:METRIC]` with coder/hnsw instead of Freshet's own index",
		parse: ofVector(freshet.AddIndex, freshet.WithCoderGraph()),
	},
	{
		Name: "add-index", Usage: "index a `COLUMN`, or a path such as meta->>'lang', for filters and sorts",
		parse: ofColumn(freshet.AddIndex, freshet.OrderedIndex),
	},
	{Name: "add-text", Usage: "index `COL[:LANGUAGE]` for --match and --query", parse: func(arg string) (step, error) {
		return fixed(freshet.AddIndex(ParseTextIndex(arg))), nil
	}},
	{Name: "drop-vector", Usage: "drop the vector index of a `COLUMN`", parse: ofVector(freshet.DropIndex)},
	{Name: "drop-index", Usage: "drop the ordered index of a `COLUMN`", parse: ofColumn(freshet.DropIndex, freshet.OrderedIndex)},
	{Name: "drop-text", Usage: "drop the text index of a `COLUMN`", parse: ofColumn(freshet.DropIndex, freshet.TextIndex)},
	{Name: "compression", Usage: "write later generations with `zstd|none`", parse: func(arg string) (step, error) {
		if arg != "zstd" && arg != "none" {
			return nil, errors.New("choose from zstd, none")
		}
		return fixed(freshet.SetZstd(arg == "zstd")), nil
	}},
	{Name: "keep-deletes", Usage: "let a delete hold off late rows for this `DURATION`", parse: func(arg string) (step, error) {
		period, err := ParsePeriod(arg)
		return fixed(freshet.SetKeepDeletes(period)), err
	}},
	{Name: "rename-table", Usage: "give the table another `NAME`", parse: ofName(freshet.RenameTable)},
	{Name: "expire", Usage: "let each row, stored or new, expire some time after a timestamp: `COL:DURATION`", parse: func(arg string) (step, error) {
		expiry, err := ParseExpiry(arg)
		return fixed(freshet.SetExpiry(expiry)), err
	}},
	{Name: "drop-default", Usage: "remove the default of a `COLUMN`; stored rows keep their values", parse: func(arg string) (step, error) {
		return fixed(freshet.SetDefault(arg, nil)), nil
	}},
	{Name: "default", Usage: "what a row without a column gets, as do the stored rows after --add: `COL=VALUE`", parse: parseDefault},
	{Name: "drop-expiry", Usage: "let no more rows expire; those that have stay gone", Switch: true, parse: func(arg string) (step, error) {
		if arg != "true" {
			return nil, errors.New("it takes no value")
		}
		return fixed(freshet.SetExpiry(freshet.Expiry{})), nil
	}},
}

func ofName(change func(string) freshet.Change) parser {
	return func(name string) (step, error) { return fixed(change(name)), nil }
}

func ofVector(change func(freshet.Index) freshet.Change, opts ...freshet.IndexOption) parser {
	return func(arg string) (step, error) {
		index, err := ParseVectorIndex(arg, opts...)
		return fixed(change(index)), err
	}
}

func ofColumn(change func(freshet.Index) freshet.Change, index func(string, ...freshet.IndexOption) freshet.Index) parser {
	return func(column string) (step, error) { return fixed(change(index(column))), nil }
}

// parseDefault reads COL=VALUE. What the value means depends on the type that the column has by then.
func parseDefault(arg string) (step, error) {
	name, text, ok := strings.Cut(arg, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return nil, errors.New("give COL=VALUE, such as stock=0")
	}
	return func(t *freshet.Table, earlier []freshet.Change) (none freshet.Change, _ error) {
		spec, err := SpecAfter(t, earlier...)
		if err != nil {
			return none, err
		}
		fields, ok := spec.Schema.FieldsByName(name)
		if !ok {
			return none, errs.Invalid("table %q has no column %q to give a default (for a new one, put --add first)", t.Name(), name)
		}
		value, err := cell.ParseValue(fields[0], text)
		if err != nil {
			return none, errs.Invalid("--default: %w", err)
		}
		return freshet.SetDefault(name, govalue.Get(value, 0)), nil
	}, nil
}
