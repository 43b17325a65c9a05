package column

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// A Builder collects rows copied from arrays of its type. The caller keeps its
// size under 2 GiB, the reach of Arrow's 32-bit offsets.
type Builder struct {
	dt       arrow.DataType
	layout   layout
	width    int
	n, nulls int
	valid    []byte // empty until the first NULL
	offsets  []byte // empty until the first row
	values   []byte
	children []*Builder
}

// NewBuilder returns an empty Builder of a storage type.
func NewBuilder(dt arrow.DataType) *Builder {
	b := &Builder{dt: dt}
	b.layout, b.width = layoutOf(dt)
	for _, f := range childFields(dt) {
		b.children = append(b.children, NewBuilder(f.Type))
	}
	return b
}

// Take returns a copy of the given rows of src.
func Take(src arrow.Array, rows []uint32) arrow.Array {
	b := NewBuilder(src.DataType())
	b.Take(src.Data(), rows)
	return b.Finish()
}

// Nulls returns an array of n NULLs.
func Nulls(dt arrow.DataType, n int) arrow.Array {
	b := NewBuilder(dt)
	b.AppendNulls(n)
	return b.Finish()
}

// Repeat returns an array of n equal strings.
func Repeat(s string, n int) arrow.Array {
	b, value := NewBuilder(arrow.BinaryTypes.String), []byte(s)
	for range n {
		b.AppendBytes(value)
	}
	return b.Finish()
}

// Len returns the number of rows.
func (b *Builder) Len() int { return b.n }

// Size returns the bytes that the rows take.
func (b *Builder) Size() int {
	size := len(b.valid) + len(b.offsets) + len(b.values)
	for _, child := range b.children {
		size += max(child.Size(), child.n)
	}
	return size
}

// Reserve makes room for more rows, as far as their size is known.
func (b *Builder) Reserve(rows int) {
	switch b.layout {
	case layoutFixed:
		b.values = slices.Grow(b.values, rows*b.width)
	case layoutBytes, layoutList:
		b.offsets = slices.Grow(b.offsets, (rows+1)*b.width)
	case layoutFixedList:
		b.children[0].Reserve(rows * b.width)
	case layoutStruct:
		for _, child := range b.children {
			child.Reserve(rows)
		}
	}
}

// Sibling returns an empty Builder with room for as much as b holds.
func (b *Builder) Sibling() *Builder {
	s := &Builder{dt: b.dt, layout: b.layout, width: b.width}
	s.offsets = slices.Grow(s.offsets, len(b.offsets))
	if b.layout == layoutBytes {
		s.values = slices.Grow(s.values, len(b.values)+len(b.values)/32)
	} else {
		s.values = slices.Grow(s.values, len(b.values))
	}
	for _, child := range b.children {
		s.children = append(s.children, child.Sibling())
	}
	return s
}

// Append copies rows [from, to) of src.
func (b *Builder) Append(src arrow.ArrayData, from, to int) {
	n, at := to-from, src.Offset()+from
	if n == 0 {
		return
	}
	switch b.layout {
	case layoutNull:
		b.AppendNulls(n)
		return
	case layoutBits:
		b.values = growBits(b.values, b.n+n)
		bitutil.CopyBitmap(Buffer(src, 1), at, n, b.values, b.n)
	case layoutFixed:
		b.appendValues(Buffer(src, 1)[at*b.width : (at+n)*b.width])
	case layoutBytes:
		start, end := span(src, b.width, from, to)
		rebase(b.growOffsets(n), Buffer(src, 1)[(at+1)*b.width:], b.width, len(b.values)-start)
		b.appendValues(Buffer(src, 2)[start:end])
	case layoutList:
		start, end := span(src, b.width, from, to)
		rebase(b.growOffsets(n), Buffer(src, 1)[(at+1)*b.width:], b.width, b.children[0].n-start)
		b.children[0].Append(src.Children()[0], start, end)
	case layoutFixedList:
		b.children[0].Append(src.Children()[0], at*b.width, (at+n)*b.width)
	case layoutStruct:
		for i, child := range b.children {
			child.Append(src.Children()[i], at, at+n)
		}
	}
	valid, nulls := validity(src), 0
	if valid != nil {
		nulls = n - bitutil.CountSetBits(valid, at, n)
	}
	if nulls == 0 {
		b.addValid(n)
		return
	}
	b.growValidity(n)
	bitutil.CopyBitmap(valid, at, n, b.valid, b.n)
	b.n, b.nulls = b.n+n, b.nulls+nulls
}

// AppendNulls adds n NULLs.
func (b *Builder) AppendNulls(n int) {
	if n == 0 {
		return
	}
	if b.layout != layoutNull {
		b.appendZeros(n)
		b.growValidity(n)
	}
	b.n, b.nulls = b.n+n, b.nulls+n
}

// appendZeros adds the values, but not the validity, of n empty rows.
func (b *Builder) appendZeros(n int) {
	switch b.layout {
	case layoutBits:
		b.values = growBits(b.values, b.n+n)
	case layoutFixed:
		var added []byte
		b.values, added = extend(b.values, n*b.width)
		clear(added)
	case layoutBytes, layoutList:
		added := b.growOffsets(n)
		last := b.offsets[b.n*b.width:][:b.width]
		for i := range n {
			copy(added[i*b.width:], last)
		}
	case layoutFixedList, layoutStruct:
		if b.layout == layoutFixedList {
			n *= b.width
		}
		for i, child := range b.children {
			if child.layout == layoutNull || b.layout == layoutStruct && b.dt.(*arrow.StructType).Field(i).Nullable {
				child.AppendNulls(n)
				continue
			}
			child.appendZeros(n)
			child.addValid(n)
		}
	}
}

func (b *Builder) appendValues(p []byte) {
	var added []byte
	b.values, added = extend(b.values, len(p))
	copy(added, p)
}

// growOffsets returns room for the end offsets of n more rows.
func (b *Builder) growOffsets(n int) (added []byte) {
	if len(b.offsets) > 0 {
		b.offsets, added = extend(b.offsets, n*b.width)
		return added
	}
	b.offsets, added = extend(b.offsets, (n+1)*b.width)
	clear(added[:b.width])
	return added[b.width:]
}

// growValidity makes room for n more bits, all clear.
func (b *Builder) growValidity(n int) {
	first := len(b.valid) == 0
	b.valid = growBits(b.valid, b.n+n)
	if first {
		bitutil.SetBitsTo(b.valid, 0, int64(b.n), true)
	}
}

// addValid counts n more rows that are not NULL.
func (b *Builder) addValid(n int) {
	if len(b.valid) > 0 {
		b.growValidity(n)
		bitutil.SetBitsTo(b.valid, int64(b.n), int64(n), true)
	}
	b.n += n
}

func growBits(bitmap []byte, bits int) []byte {
	bitmap, added := extend(bitmap, (bits+7)/8-len(bitmap))
	clear(added)
	return bitmap
}

// rebase fills dst with the offsets in src, each moved by delta.
func rebase(dst, src []byte, width, delta int) {
	if width == 4 {
		shift(cast[int32](dst), cast[int32](src), int32(delta))
	} else {
		shift(cast[int64](dst), cast[int64](src), int64(delta))
	}
}

func shift[O int32 | int64](dst, src []O, delta O) {
	for i, offset := range src[:len(dst)] {
		dst[i] = offset + delta
	}
}

// Finish returns the rows and leaves the Builder empty.
func (b *Builder) Finish() arrow.Array {
	a := array.MakeFromData(b.data(false))
	b.reset(false)
	return a
}

// View returns the rows so far without copying their values. The array is safe
// to read beside later appends, but not after Reset.
func (b *Builder) View() arrow.Array { return array.MakeFromData(b.data(true)) }

// Reset empties the Builder and keeps its memory for the next rows.
func (b *Builder) Reset() { b.reset(true) }

func (b *Builder) reset(keep bool) {
	b.n, b.nulls = 0, 0
	if keep {
		b.valid, b.offsets, b.values = b.valid[:0], b.offsets[:0], b.values[:0]
	} else {
		b.valid, b.offsets, b.values = nil, nil, nil
	}
	for _, child := range b.children {
		child.reset(keep)
	}
}

func (b *Builder) data(shared bool) arrow.ArrayData {
	valid, offsets, values := b.valid, b.offsets, b.values
	if shared {
		// The last byte of a bitmap is the only thing that an append rewrites.
		valid = slices.Clone(valid)
		if b.layout == layoutBits {
			values = slices.Clone(values)
		}
	}
	children := make([]arrow.ArrayData, len(b.children))
	for i, child := range b.children {
		children[i] = child.data(shared)
	}
	return newData(b.dt, b.n, b.nulls, valid, offsets, values, children)
}

func newData(dt arrow.DataType, n, nulls int, valid, offsets, values []byte, children []arrow.ArrayData) arrow.ArrayData {
	// In one allocation, so that reading one row misses the cache fewer times.
	together := new(struct {
		list    [3]*memory.Buffer
		buffers [3]memory.Buffer
	})
	buffers, used := together.list[:1], 0
	wrap := func(b []byte) *memory.Buffer {
		together.buffers[used].Reset(slices.Clip(b))
		used++
		return &together.buffers[used-1]
	}
	l, width := layoutOf(dt)
	if nulls > 0 && l != layoutNull {
		buffers[0] = wrap(valid)
	}
	if l == layoutBytes || l == layoutList {
		if n == 0 {
			offsets = make([]byte, width) // not shared: a caller may overwrite the arrays that it gets
		}
		buffers = append(buffers, wrap(offsets))
	}
	if l == layoutBits || l == layoutFixed || l == layoutBytes {
		buffers = append(buffers, wrap(values))
	}
	return array.NewData(dt, n, buffers, children, nulls, 0)
}

// Numbers returns an array over values, in place.
func Numbers[T uint32 | uint64 | int64 | float32 | float64](dt arrow.DataType, values []T) arrow.Array {
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))}
	return array.MakeFromData(array.NewData(dt, len(values), buffers, nil, 0, 0))
}
