package fileio

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/cell"
)

// textBatcher parses the rows of one text file into batches.
type textBatcher struct {
	*target
	src     *source
	bound   []int          // the field of each value of the current row
	columns []*cell.Column // by field; nil until the file has it
	present []int          // the fields of the current batch, in order
	least   int            // bytes in a row of them
	lines   []int64
	size    int
}

func readText(t *target, src *source) error {
	b := &textBatcher{target: t, src: src, columns: make([]*cell.Column, len(t.fields))}
	src.idle = b.flush // the reader waits only between rows
	if err := b.rebind(); err != nil {
		return err
	}
	if err := src.eachRow(b.add); err != nil {
		return err
	}
	return b.flush()
}

// rebind follows a change in the names of a row. A patch ends its batch there, so that an
// absent field keeps its stored value. Otherwise the batch has every field met so far.
func (b *textBatcher) rebind() (err error) {
	if b.bound, err = b.bind(b.src); err != nil {
		return err
	}
	fields := slices.DeleteFunc(slices.Clone(b.bound), func(field int) bool { return field < 0 })
	if !b.in.opts.Patch {
		fields = append(fields, b.present...)
	}
	slices.Sort(fields)
	if fields = slices.Compact(fields); b.in.opts.Patch && !slices.Equal(fields, b.present) {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.present, b.least = fields, b.leastRowBytes(fields)
	for _, field := range fields {
		if b.columns[field] == nil {
			b.columns[field] = cell.NewColumn(b.fields[field], b.style(field))
			b.columns[field].Default = b.in.defaults[b.fields[field].Name]
		}
	}
	return nil
}

// style returns what a survey of the file found for a field, or else what is safe without one.
func (b *textBatcher) style(field int) cell.Style {
	f, name := b.src.file, b.fields[field].Name
	if style, ok := f.styles[name]; ok {
		return style
	}
	for other, style := range f.styles {
		if cell.Fold(other) == cell.Fold(name) {
			return style
		}
	}
	style := b.src.style
	if f.size >= 0 && f.layout.Delimiter != 0 && f.layout.Delimiter != ',' {
		style.AssumePoint = false // look at the rest of the file first
	}
	return style
}

func (b *textBatcher) add() error {
	if b.src.rows.Renamed {
		if err := b.rebind(); err != nil {
			return err
		}
	}
	for i, v := range b.src.rows.Values {
		switch field := b.bound[i]; {
		case field >= 0:
			if err := b.parse(field, v); err != nil {
				return b.src.fault(inColumn(b.fields[field].Name, err))
			}
		case field == mustBeEmpty && len(bytes.TrimSpace(v.Text)) > 0:
			return b.src.fault(fmt.Errorf("%s is in column %d, which has no name (skip it with --ignore-unknown)", cell.Quote(v.Text), i+1))
		}
		b.size += len(v.Text)
	}
	b.lines, b.size = append(b.lines, b.src.rows.Line), b.size+b.least
	if len(b.lines) >= b.in.opts.BatchRows || b.size >= b.in.opts.BatchBytes {
		return b.flush()
	}
	return nil
}

// parse adds a value to its column. For one with two readings, it asks the rest of the file.
func (b *textBatcher) parse(field int, v cell.Value) error {
	column := b.columns[field]
	column.Pad(len(b.lines))
	err := column.Append(v)
	if err == nil {
		return nil
	}
	f := b.src.file
	_, nested := b.fields[field].Type.(arrow.NestedType)
	if _, ambiguous := errors.AsType[*cell.AmbiguousError](err); !ambiguous || nested || f.size < 0 || f.styles != nil {
		return err
	}
	again, openErr := b.in.open(b.src.ctx, f, nil)
	if openErr != nil {
		return openErr
	}
	defer again.close()
	_ = newSurvey(b.in).add(again) // a bad row further on is reported when its turn comes
	for _, other := range b.present {
		known, found := &b.columns[other].Style, b.style(other)
		known.Decimal, known.Dates = cmp.Or(known.Decimal, found.Decimal), cmp.Or(known.Dates, found.Dates)
	}
	return column.Append(v)
}

func (b *textBatcher) flush() error {
	rows := len(b.lines)
	if rows == 0 {
		return nil
	}
	arrays := make([]arrow.Array, len(b.fields))
	for _, field := range b.present {
		b.columns[field].Pad(rows)
		arrays[field] = b.columns[field].Finish()
	}
	batch := &Batch{file: b.src.file, lines: b.lines}
	b.lines, b.size = nil, 0
	return b.emit(batch, arrays, rows)
}
