package genfile

import "github.com/freshet-db/freshet/pkhash"

// An Amendment is what a manifest says of a generation beyond its file, which cannot change.
// It needs format 2, and a file's own copy of its Info has none. The rest of an Info is
// as amended, apart from the counts of rows and deletes.
//
// A large change writes its files before it knows their place among the table's writes.
// The first four fields give them that place.
type Amendment struct {
	// RowShift and DeleteShift are added to the ids in the file.
	RowShift    uint64 `json:"rowShift,omitempty"`
	DeleteShift uint64 `json:"deleteShift,omitempty"`
	// Committed, if set, is the time of every delete in the file, in Unix milliseconds.
	Committed int64 `json:"committed,omitempty"`
	// Withdrawn has the writes that count as never made: the rows by position, and after
	// them the deletes by number. Such rows are in the deletion vector too.
	Withdrawn *Deletions `json:"withdrawn,omitempty"`

	Truncated *Truncation `json:"truncated,omitempty"`
}

// A Truncation turns each live row of a generation into a delete of its key, and takes the
// ordering value from all its deletes. It is for a change feed, which must still name those keys.
type Truncation struct {
	Rows int `json:"rows"` // that were live
	// A row's delete has the id FirstDelete plus its position.
	FirstDelete uint64 `json:"firstDelete"`
	Time        int64  `json:"time"`
}

// Moved returns the Info of a file that is committed at a time, and whose ids have moved up.
func (i Info) Moved(rows, deletes uint64, now int64) Info {
	i.RowShift, i.IDs.First, i.IDs.End = i.RowShift+rows, i.IDs.First+rows, i.IDs.End+rows
	if i.Deletes > 0 {
		i.DeleteShift, i.DeleteEnd = i.DeleteShift+deletes, i.DeleteEnd+deletes
		i.Committed, i.DeleteTime = now, now
	}
	return i
}

// Truncate returns the Info of a file under a truncation.
func (i Info) Truncate(t Truncation) Info {
	i.Truncated = &t
	if t.Rows > 0 {
		i.DeleteBytes += int64(t.Rows * (len(i.MinKey) + deleteOverhead)) // keys are much alike
		i.DeleteEnd, i.DeleteTime = t.FirstDelete+uint64(i.Rows), max(i.DeleteTime, t.Time)
	}
	return i
}

// WriteOf returns the number that a row or a delete has in Withdrawn.
func (i *Info) WriteOf(ref pkhash.Ref) uint32 {
	if ref.IsDelete() {
		return uint32(i.Rows) + ref.Index()
	}
	return ref.Index()
}
