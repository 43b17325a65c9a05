package cell

import (
	"bytes"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// Keys finds out whether a type would make one value of two that a key column
// spells differently, and so lose a row.
//
// Most columns spell all their values in one way, which proves that it would not,
// however many they are. For the others it keeps the first values, and tries them.
type Keys struct {
	Limit int // of the values kept

	unusual   bool // some value is not spelt as a Formatter would
	misshapen bool // some value has not the shape of the first
	shape     []byte
	kinds     [Nested + 1]bool

	text    []byte
	kept    []keptKey
	files   []keyFile
	dropped bool
}

type keptKey struct {
	line int64
	end  uint32 // in text
	kind Kind
}

type keyFile struct {
	name  string
	style Style
	end   int // in kept
}

// Add takes the next value of the current file.
func (k *Keys) Add(v Value, line int64) {
	if v.Kind == Null {
		return
	}
	k.kinds[v.Kind] = true
	k.unusual = k.unusual || !isUsual(v.Text)
	if k.shape == nil {
		k.shape = appendShape([]byte{}, v.Text)
	} else if !k.misshapen {
		var scratch [64]byte
		k.misshapen = !bytes.Equal(k.shape, appendShape(scratch[:0], v.Text))
	}
	const bytesPerKey = 32
	k.dropped = k.dropped || len(k.kept) == k.Limit || len(k.text) > bytesPerKey*k.Limit
	if !k.dropped {
		k.text = append(k.text, v.Text...)
		k.kept = append(k.kept, keptKey{line, uint32(len(k.text)), v.Kind})
	}
}

// EndFile records the style in which the values since the last call are to be read.
func (k *Keys) EndFile(file string, style Style) {
	if len(k.files) > 0 { // one shape may mean other things in another style
		last := k.files[len(k.files)-1].style
		k.misshapen = k.misshapen || style.Dates != last.Dates || style.Decimal != last.Decimal
	}
	k.files = append(k.files, keyFile{file, style, len(k.kept)})
}

// isUsual reports whether s is the one way in which a whole number, or an instant in UTC, is printed.
func isUsual(s []byte) bool {
	if n, ok := govalue.ScanNumber(s); ok {
		return n.Integer && s[0] != '+' && (n.Whole[0] != '0' || len(s) == 1)
	}
	t, err := time.Parse(time.RFC3339Nano, string(s))
	var scratch [64]byte
	return err == nil && bytes.Equal(s, t.UTC().AppendFormat(scratch[:0], time.RFC3339Nano))
}

// appendShape appends s with a 9 for each digit, but for those that can make up
// for a difference in the others: the hour 24, an offset and an exponent.
func appendShape(dst, s []byte) []byte {
	fixed := len(s)
	if colon := bytes.IndexByte(s, ':'); colon >= 0 && bytes.HasSuffix(s[:colon], []byte("24")) {
		fixed = colon - 2
	} else if sign := bytes.IndexAny(s[colon+1:], "+-"); colon >= 0 && sign >= 0 {
		fixed = colon + 1 + sign
	} else if e := bytes.IndexAny(s, "eE"); colon < 0 && e >= 0 {
		fixed = e
	}
	for _, c := range s[:fixed] {
		if isDigit(c) {
			c = '9'
		}
		dst = append(dst, c)
	}
	return append(dst, s[fixed:]...)
}

// A Clash is a key, and an earlier one that is another text but the same value.
type Clash struct {
	Sighting
	Earlier string
}

// Clash returns the first two keys that a scalar type would merge. If there are
// none, it reports whether that is sure, or there were too many to try.
func (k *Keys) Clash(dt arrow.DataType) (clash *Clash, sure bool) {
	safe := !k.unusual || !k.misshapen
	if dt.ID() == arrow.STRING { // it keeps all of a value but its quotes
		safe = !k.kinds[String] || !k.kinds[Literal] && !k.kinds[Nested]
	}
	if safe || !column.Ordered(dt) {
		return nil, true
	}
	seen, from := make(map[string]int, len(k.kept)), 0
	for _, file := range k.files {
		parsed := NewColumn(arrow.Field{Type: dt}, file.style)
		for i := from; i < file.end; i++ {
			if parsed.Append(k.value(i)) != nil {
				parsed.Pad(i + 1 - from) // reported when the rows are read
			}
		}
		values := parsed.Finish()
		for i := from; i < file.end; i++ {
			if values.IsNull(i - from) {
				continue
			}
			key := string(column.AppendOrdered(nil, values.Data(), i-from))
			if earlier, ok := seen[key]; !ok {
				seen[key] = i
			} else if a, b := k.value(earlier), k.value(i); differ(a, b) {
				return &Clash{Sighting{Place: Place{file.name, k.kept[i].line}, Text: Quote(b.Text)}, Quote(a.Text)}, true
			}
		}
		from = file.end
	}
	return nil, !k.dropped
}

func (k *Keys) value(i int) Value {
	var start uint32
	if i > 0 {
		start = k.kept[i-1].end
	}
	return Value{k.kept[i].kind, k.text[start:k.kept[i].end]}
}

// differ takes a CSV cell for the same as a JSON value of its text, with quotes or without.
func differ(a, b Value) bool {
	return !bytes.Equal(a.Text, b.Text) || a.Kind != b.Kind && a.Kind != Untyped && b.Kind != Untyped
}
