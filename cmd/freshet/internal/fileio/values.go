package fileio

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio/cell"
	"github.com/freshet-db/freshet/internal/base/errs"
)

// ParseField reads COL=TYPE as a nullable field. The types are listed in docs/cli.md.
func ParseField(spec string) (arrow.Field, error) {
	cut := strings.IndexByte(spec, '=')
	if cut <= 0 {
		return arrow.Field{}, errs.Invalid("%q is not of the form COL=TYPE, such as price=float64", spec)
	}
	f, err := cell.ParseType(spec[cut+1:])
	f.Name = strings.TrimSpace(spec[:cut])
	if err != nil {
		return f, errs.Invalid("column %q: %w", f.Name, err)
	}
	return f, nil
}

// TypeName spells a field's type as [ParseField] reads it.
func TypeName(f arrow.Field) string { return cell.TypeName(f) }

// ParseValue reads a command-line argument, spelt as JSON Lines output has it but without quotes, into
// an array of one row. The value is never NULL.
func ParseValue(f arrow.Field, text string) (arrow.Array, error) {
	if !utf8.ValidString(text) {
		return nil, errs.Invalid("column %q: %q is not UTF-8 text", f.Name, text)
	}
	column := cell.NewColumn(f, cell.Style{AssumePoint: true})
	if err := column.Append(cell.Value{Kind: cell.String, Text: []byte(text)}); err != nil {
		if _, ambiguous := errors.AsType[*cell.AmbiguousError](err); ambiguous {
			return nil, errs.Invalid("column %q: %q has two readings; write numbers like 1234.5 and dates like 2024-02-01", f.Name, text)
		}
		return nil, errs.Invalid("column %q: %w", f.Name, err)
	}
	a := column.Finish()
	if a.IsNull(0) {
		return nil, errs.Invalid("column %q: the value is empty", f.Name)
	}
	return a, nil
}

// Escape replaces control characters, line breaks included, and marks that reorder text by escapes
// such as \n and \u001b.
func Escape(s string) string { return string(cell.AppendHarmless(nil, []byte(s))) }
