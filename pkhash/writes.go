package pkhash

// A Ref names the newest write of a key within one source: a row by its position,
// or a delete by its number.
type Ref uint32

// Forgotten is the Ref of a key whose row has been replaced by a write that is no
// longer stored, such as an expired delete. It hides older sources like any delete.
const Forgotten = ^Ref(0)

// RowRef refers to the row at a position.
func RowRef(pos int) Ref { return Ref(pos << 1) }

// DeleteRef refers to the i-th delete.
func DeleteRef(i int) Ref { return Ref(i<<1 | 1) }

// IsDelete reports whether r refers to a delete.
func (r Ref) IsDelete() bool { return r&1 != 0 }

// Index returns the position of the row or the number of the delete.
func (r Ref) Index() uint32 { return uint32(r >> 1) }

// A Delete records that a key was deleted. It is not a row, and takes no space in the
// columns.
type Delete struct {
	Key  []byte
	ID   uint64 // counts the table's deletes, as row ids count its rows
	Rank int64  // of its ordering value, if the table has an ordering column
	Time int64  // when it was written, in Unix milliseconds
}
