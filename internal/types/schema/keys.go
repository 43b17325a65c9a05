package schema

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// widenIdentity checks the widening of column i, if that is in the key or the ordering column.
// Their values are stored outside the rows too, in key indexes and deletes, which are not rewritten.
func (t *Table) widenIdentity(i int, to arrow.DataType) error {
	from, isKey := t.Fields[i].Type, slices.Contains(t.Key, i)
	integers := arrow.IsInteger(from.ID()) && arrow.IsInteger(to.ID())
	switch {
	case !isKey && i != t.OrderBy, sameType(from, to), column.EncodedAlike(from, to):
	case integers && isKey:
		t.Rekeyed = t.Version
	case integers && to.ID() != arrow.UINT64: // its ranks are shifted, unlike those of the others
	case isKey:
		return fmt.Errorf("key column %q cannot go from %s to %s; a key widens to a wider integer, a longer decimal of its size and scale, or a larger string or binary", t.Fields[i].Name, from, to)
	default:
		return fmt.Errorf("ordering column %q cannot go from %s to %s; it widens to a wider integer other than uint64", t.Fields[i].Name, from, to)
	}
	return nil
}

// KeyUnder appends an encoded key of t, or the leading columns of one, as another version of the
// table encodes it. It reports false if that version cannot have the key.
func (t *Table) KeyUnder(dst, key []byte, to *Table) ([]byte, bool) {
	var ok bool
	for k := 0; len(key) > 0; k++ {
		if k == len(t.Key) {
			return dst, false
		}
		from := t.Fields[t.Key[k]].Type
		n := column.OrderedLen(from, key)
		if dst, ok = column.Reencode(dst, key[:n], from, to.Fields[to.Key[k]].Type); !ok {
			return dst, false
		}
		key = key[n:]
	}
	return dst, true
}

// IsWholeKey reports whether an encoded key has every column. One that does not stands for a
// group of rows, and is only ever deleted.
func (t *Table) IsWholeKey(key []byte) bool {
	for _, col := range t.Key[:len(t.Key)-1] {
		key = key[column.OrderedLen(t.Fields[col].Type, key):]
	}
	return len(key) > 0
}

// KeyValues returns the Go values of an encoded key, or of its leading columns.
func (t *Table) KeyValues(key []byte) (values []any, err error) {
	for k := 0; k < len(t.Key) && len(key) > 0; k++ {
		b := column.NewBuilder(t.Fields[t.Key[k]].Type)
		if key, err = b.AppendDecoded(key); err != nil {
			return nil, err
		}
		values = append(values, govalue.Get(b.Finish(), 0))
	}
	return values, nil
}

// AllIndexes returns the table's indexes, and after them those that format 2 keeps unasked: an ordered
// one on each of the first few columns of a composite key, but its last.
func (t *Table) AllIndexes() []Index {
	const most = 3
	all := slices.Clip(t.Indexes)
	for k, col := range t.Key[:min(len(t.Key)-1, most)] {
		x := Index{ID: impliedIDs + t.Rekeyed*most + uint32(k), Kind: Ordered, Field: t.Fields[col].ID}
		if !slices.ContainsFunc(t.Indexes, x.Covers) {
			all = append(all, x)
		}
	}
	return all
}

// impliedIDs is set in the ID of an index that nobody has asked for.
const impliedIDs = 1 << 31

// Implied reports whether the index is one of those that only AllIndexes has.
func (x Index) Implied() bool { return x.ID&impliedIDs != 0 }
