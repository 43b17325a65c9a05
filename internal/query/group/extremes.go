package group

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/types/column"
)

func newExtremes(dt arrow.DataType, greatest bool) state {
	switch {
	case !column.FitsWord(dt) && greatest:
		return &keyExtremes{better: +1}
	case !column.FitsWord(dt):
		return &keyExtremes{better: -1}
	case greatest:
		return &wordExtremes{}
	}
	return &wordExtremes{flip: ^uint64(0)}
}

// wordExtremes keeps the greatest word of each group. For the least, all are flipped.
type wordExtremes struct {
	flip    uint64
	groups  []extreme
	scratch [maxStretch]uint64
}

type extreme struct {
	word uint64
	any  bool
}

func (e *wordExtremes) grow(groups int) { e.groups = extend(e.groups, groups) }

func (e *wordExtremes) size() int { return 16 * cap(e.groups) }

func (e *wordExtremes) add(in input) {
	words := e.scratch[:len(in.rows)]
	column.Words(words, in.data, in.rows)
	for i, g := range in.groups {
		if x, word := &e.groups[g], words[i]^e.flip; word > x.word || !x.any {
			*x = extreme{word, true}
		}
	}
}

func (e *wordExtremes) merge(other state, groups []uint32) {
	for i, theirs := range other.(*wordExtremes).groups {
		x := &e.groups[groups[i]]
		*x = extreme{max(x.word, theirs.word), x.any || theirs.any}
	}
}

func (e *wordExtremes) finish(b *column.Builder) error {
	for _, x := range e.groups {
		if x.any {
			b.AppendWord(x.word ^ e.flip)
		} else {
			b.AppendNulls(1)
		}
	}
	return nil
}

// keyExtremes keeps the ordered encoding of the best value of each group, or nil.
type keyExtremes struct {
	better  int // the order of a better value to a worse one
	keys    [][]byte
	bytes   int
	scratch []byte
}

func (e *keyExtremes) grow(groups int) { e.keys = extend(e.keys, groups) }

func (e *keyExtremes) size() int { return 24*cap(e.keys) + e.bytes }

func (e *keyExtremes) offer(group uint32, key []byte) {
	if best := e.keys[group]; best == nil || bytes.Compare(key, best) == e.better {
		e.keys[group] = append(best[:0], key...)
		e.bytes += cap(e.keys[group]) - cap(best)
	}
}

func (e *keyExtremes) add(in input) {
	for i, g := range in.groups {
		e.scratch = column.AppendOrdered(e.scratch[:0], in.data, int(in.rows[i]))
		e.offer(g, e.scratch)
	}
}

func (e *keyExtremes) merge(other state, groups []uint32) {
	for i, key := range other.(*keyExtremes).keys {
		if key != nil {
			e.offer(groups[i], key)
		}
	}
}

func (e *keyExtremes) finish(b *column.Builder) error {
	for _, key := range e.keys {
		if key == nil {
			b.AppendNulls(1)
		} else if _, err := b.AppendDecoded(key); err != nil {
			return err
		}
	}
	return nil
}
