// Package filter has the grammar of queries. It compiles SQL WHERE clauses and evaluates them over
// Arrow arrays, and cuts a SELECT into such clauses and values.
//
// Binding pushes every NOT down to the leaves, so a node has only to find the
// rows for which it is true, and three-valued logic needs just one bitmap. Each
// comparison of a column with constants becomes a set of intervals of the
// column's own values. Sets on one column merge under AND and OR, and the same
// set drives the typed kernel, the pruning by statistics and the index lookups.
//
// The package sees one block at a time, and knows nothing of sources or liveness: it only
// clears bits of a selection that the caller has begun from the live mask.
package filter

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A Filter is a condition bound to a schema and to its arguments. It is
// immutable and safe for concurrent use.
type Filter struct {
	root       node
	columns    []int
	references []*reference
	text       string
	args       []constant
}

// Compile parses and binds a filter. Blank text gives nil.
func Compile(schema *arrow.Schema, text string, args []any) (*Filter, error) {
	if strings.TrimSpace(text) == "" {
		if len(args) > 0 {
			return nil, errs.Invalid("the filter is empty, but arguments were given")
		}
		return nil, nil
	}
	f, err := compile(schema, text, args)
	return f, locate(err, "filter", text)
}

func compile(schema *arrow.Schema, text string, args []any) (*Filter, error) {
	s, err := filters.read(text)
	if err != nil {
		return nil, err
	}
	if len(s.params) != len(args) {
		return nil, errs.Invalid("the filter has %d ? but the number of arguments is %d", len(s.params), len(args))
	}
	b := binder{schema: schema, args: args}
	root, err := b.disjunction(s.root, false)
	if err != nil {
		return nil, err
	}
	f := &Filter{root: root, references: b.references, text: text, args: b.used}
	root.prepare(f.reads)
	return f, nil
}

func (f *Filter) reads(col int) {
	if i, found := slices.BinarySearch(f.columns, col); !found {
		f.columns = slices.Insert(f.columns, i, col)
	}
}

// Columns returns the columns that the filter may read, in ascending order.
func (f *Filter) Columns() []int { return f.columns }

// A Block is a run of rows whose columns are fetched when they are needed.
type Block interface {
	Column(col int) (arrow.ArrayData, error)
	Stats(col int) *column.Stats // or nil
	Rows() int
}

// A Verdict is what statistics tell of the rows of a block that pass.
type Verdict uint8

// The verdicts, in an order that makes AND their minimum and OR their maximum.
const (
	None Verdict = iota
	Unknown
	All
)

// Judge consults a block's statistics, and reads none of its columns.
func (f *Filter) Judge(b Block) Verdict { return f.root.judge(b) }

// An Evaluator holds scratch memory for one goroutine. The zero value is ready.
type Evaluator struct {
	block Block
	spare [][]uint64
	rows  []uint32
}

// Narrow clears the bits of sel whose rows do not pass. Bit i stands for row
// from+i of the block, and no bit past the block's end may be set.
func (e *Evaluator) Narrow(f *Filter, b Block, from int, sel []uint64) error {
	e.block = b
	return f.root.narrow(e, from, sel)
}

// clone returns a copy of sel, to be handed back to release.
func (e *Evaluator) clone(sel []uint64) []uint64 {
	var dst []uint64
	if last := len(e.spare) - 1; last >= 0 {
		dst, e.spare = e.spare[last], e.spare[:last]
	}
	return append(dst[:0], sel...)
}

func (e *Evaluator) release(sel []uint64) { e.spare = append(e.spare, sel) }

// A fault is a mistake at a byte offset of a filter.
type fault struct {
	offset int
	cause  string
	token  string // if it is only that this was unexpected
}

func (f *fault) Error() string { return f.cause }

func faultAt(offset int, format string, args ...any) error {
	return &fault{offset: offset, cause: fmt.Sprintf(format, args...)}
}

// unexpected reports a token that the grammar has no place for.
func unexpected(offset int, token string) error {
	return &fault{offset: offset, cause: "unexpected " + quote(token), token: token}
}

// locate returns err as one of a text, such as a "filter", and with its position there.
func locate(err error, what, text string) error {
	if at, ok := errors.AsType[*fault](err); ok {
		return errs.Invalid("%s, position %d: %s", what, utf8.RuneCountInString(text[:at.offset])+1, at.cause)
	}
	return err
}

var quote = derive.Quote
