package fileio

import (
	"bufio"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/rivo/uniseg"

	"github.com/freshet-db/freshet/internal/types/cell"
)

const (
	heldRows  = 1000 // the rows that a table's widths are measured on
	heldBytes = 4 << 20
	gap       = "  "
	narrowest = 8 // no column is cut to less
)

// table aligns rows for people to read.
type table struct {
	out     *bufio.Writer
	width   int
	columns []tableColumn
	held    [][]string
	size    int  // of held
	started bool // the widths are fixed
}

type tableColumn struct {
	name   string
	width  int
	number bool // aligned to the right
	whole  bool // never cut, since a part of a number or date reads as another
}

func newTable(out *bufio.Writer, schema *arrow.Schema, width int) *table {
	t := &table{out: out, width: width}
	for _, f := range schema.Fields() {
		id, name := f.Type.ID(), cell.Escape(f.Name)
		_, fixed := f.Type.(arrow.FixedWidthDataType)
		t.columns = append(t.columns, tableColumn{
			name: name, width: uniseg.StringWidth(name),
			number: arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id),
			whole:  fixed && id != arrow.FIXED_SIZE_BINARY,
		})
	}
	return t
}

func (t *table) Write(batch arrow.RecordBatch) error {
	formats := formatters(batch)
	var text, harmless []byte
	for row := range int(batch.NumRows()) {
		cells := make([]string, len(formats))
		for i, format := range formats {
			var kind cell.Kind
			if text, kind = format(text[:0], row); kind == cell.Null {
				text = append(text, "NULL"...)
			}
			harmless = cell.AppendHarmless(harmless[:0], text)
			cells[i] = string(harmless)
			if t.width > 0 && !t.columns[i].whole {
				cells[i] = strings.Clone(shorten(cells[i], t.width))
			}
			t.size += len(cells[i])
		}
		if t.started {
			t.line(cells)
			continue
		}
		t.held = append(t.held, cells)
		if len(t.held) == heldRows || t.size > heldBytes {
			t.release()
		}
	}
	return nil
}

func (t *table) Close() error {
	if !t.started {
		t.release()
	}
	return nil
}

// release fixes the widths, and writes the header and the rows that were held.
func (t *table) release() {
	for _, cells := range t.held {
		for i, text := range cells {
			t.columns[i].width = max(t.columns[i].width, uniseg.StringWidth(text))
		}
	}
	t.fit()
	names, rules := make([]string, len(t.columns)), make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i], rules[i] = c.name, strings.Repeat("-", c.width)
	}
	for _, cells := range slices.Concat([][]string{names, rules}, t.held) {
		t.line(cells)
	}
	t.held, t.started = nil, true
}

// fit narrows the widest columns until a line fits, or none can give more.
func (t *table) fit() {
	total := -len(gap)
	for _, c := range t.columns {
		total += c.width + len(gap)
	}
	for ; t.width > 0 && total > t.width; total-- {
		var widest *tableColumn
		for i := range t.columns {
			if c := &t.columns[i]; !c.whole && c.width > narrowest && (widest == nil || c.width > widest.width) {
				widest = c
			}
		}
		if widest == nil {
			return
		}
		widest.width--
	}
}

// line writes a row. A value wider than those measured pushes the rest aside for as long as the line has room.
func (t *table) line(cells []string) {
	spare := t.width + len(gap)
	for _, c := range t.columns {
		spare -= c.width + len(gap)
	}
	for i, c := range t.columns {
		text := cells[i]
		if t.width > 0 && !c.whole {
			text = shorten(text, max(c.width+max(spare, 0), narrowest))
		}
		missing := c.width - uniseg.StringWidth(text)
		spare += min(missing, 0)
		if padding := strings.Repeat(" ", max(missing, 0)); c.number {
			text = padding + text
		} else if i < len(cells)-1 {
			text += padding
		}
		if i > 0 {
			text = gap + text
		}
		_, _ = t.out.WriteString(text) // out keeps its error
	}
	_ = t.out.WriteByte('\n')
}

// shorten cuts a text to a width between characters, and marks the cut.
func shorten(text string, width int) string {
	used, keep := 0, 0
	for rest, state := text, -1; rest != ""; {
		var w int
		_, rest, w, state = uniseg.FirstGraphemeClusterInString(rest, state)
		if used += w; used > width {
			return text[:keep] + "…"
		} else if used < width {
			keep = len(text) - len(rest)
		}
	}
	return text
}
