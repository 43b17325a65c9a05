package genfile

import "github.com/freshet-db/freshet/internal/types/column"

// Direct leads a scan past a file's arrays, straight to their memory. It has no
// exported member, so a public type can embed it for [Locate] alone.
type Direct struct {
	file   *File
	stored []int
}

// Direct returns the Direct for a reader whose column i is the file's stored[i],
// unchanged, or is none of them if that is negative.
func (f *File) Direct(stored []int) Direct { return Direct{f, stored} }

func (d *Direct) locate(block, col int) *column.Locator {
	if col >= len(d.stored) || d.stored[col] < 0 {
		return nil
	}
	return d.file.Locate(block, d.stored[col])
}

// Locate is [File.Locate] for a value that embeds a Direct.
func Locate(reader interface {
	locate(block, col int) *column.Locator
}, block, col int) *column.Locator {
	return reader.locate(block, col)
}
