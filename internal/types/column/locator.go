package column

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/kernel"
)

// A Locator leads straight to the memory of an array's rows. Through the array
// that takes four more pointers, each of which misses the cache when rows are
// few and far between.
type Locator struct {
	rows   []byte // the values or the offsets, if they have width bytes a row
	valid  []byte // starts at bit offset; nil without NULLs
	width  int
	offset int
	data   []byte // of strings and binary
	layout layout
}

// Locate returns the Locator of an array.
func Locate(d arrow.ArrayData) Locator {
	layout, width := layoutOf(d.DataType())
	l := Locator{layout: layout, valid: validity(d), offset: d.Offset()}
	if layout == layoutFixed || layout == layoutBytes || layout == layoutList {
		l.rows, l.width = Buffer(d, 1)[d.Offset()*width:], width
	}
	if layout == layoutBytes {
		l.data = Buffer(d, 2)
	}
	return l
}

// Flat reports whether the Locator reaches all of each row, for [Builder.TakeFlat].
func (l *Locator) Flat() bool { return l.layout == layoutFixed || l.layout == layoutBytes }

// Touch starts to bring the first bytes that a read of a row needs into the
// processor's cache.
func (l *Locator) Touch(row int) {
	kernel.Prefetch(l.rows[row*l.width:][:min(l.width, 1)])
	if l.valid != nil {
		kernel.Prefetch(l.valid[(l.offset+row)/8:][:1])
	}
}

// TouchBody is Touch for the start of what a row's offsets point to. It reads them.
func (l *Locator) TouchBody(row int) {
	if l.layout != layoutBytes || l.width != 4 {
		return
	}
	if offsets := cast[int32](l.rows); offsets[row] < offsets[row+1] {
		kernel.Prefetch(l.data[offsets[row]:][:min(offsets[row+1]-offsets[row], 128)])
	}
}
