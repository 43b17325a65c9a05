package textindex

import (
	"cmp"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/extsort"
)

// This file takes Builders to the stored form: one by itself, or several, each of some rows
// of a source, through an external sort. The key of a record of that is a term, and its value
// some of the term's rows. The lengths of the rows come first, under the empty key.

// recordBytes is about the size of a record. A merge holds one of each run, so none may be large.
const recordBytes = 8 << 10

func (b *Builder) sorted() []namedTerm {
	all := slices.Clone(b.named)
	slices.SortFunc(all, func(x, y namedTerm) int {
		if x.head != y.head {
			return cmp.Compare(x.head, y.head)
		}
		return strings.Compare(x.term, y.term)
	})
	return all
}

// WriteTo writes the form that Load reads. No Add may run meanwhile.
func (b *Builder) WriteTo(w io.Writer) (int64, error) {
	if b.analyzer.Plain() {
		return b.writeArrays(w, b.sorted())
	}
	return b.writePacked(w, b.sorted())
}

// Run returns the records of a Builder whose rows start at position first of their source.
// No Add may run meanwhile.
func (b *Builder) Run(first int) extsort.Run {
	return func(yield func(key, value []byte) bool) {
		for some := range slices.Chunk(b.rowLengths, recordBytes/4) {
			if !yield(nil, arrow.GetBytes(some)) {
				return
			}
		}
		if b.analyzer.Plain() {
			b.arrayRecords(uint32(first), yield)
		} else {
			b.packedRecords(uint32(first), yield)
		}
	}
}

// WriteSorted writes the form that Load reads, given the merged runs of all the rows of a source.
// Its language and sizes are those of the Builders.
func WriteSorted(w io.Writer, language string, table *sizes.Table, records extsort.Run) (int64, error) {
	if language == "" {
		return writeSortedArrays(w, records)
	}
	return writeSortedPacked(w, table, records)
}

// lengthsIn yields the first records, which have the lengths of the rows.
func lengthsIn(records extsort.Run) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for key, value := range records {
			if len(key) > 0 || !yield(value) {
				return
			}
		}
	}
}
