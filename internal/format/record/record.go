// Package record defines what one write puts in the log: whole rows, deleted
// keys and source offsets. Predicates, patches and late events are settled
// before, so whoever replays a record knows one rule: the newest write wins.
// Framing, checksums and durability are package wal's.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// A record is a sequence of entries, each led by its kind.
const (
	kindRows = 1 + iota
	kindDeletes
	kindSetOffset
	kindClearOffset
	kindNothing
	kindAfter
)

// Nothing returns a record that changes nothing.
func Nothing() []byte { return []byte{kindNothing} }

// AppendAfter notes in a record that a large change came just before it. That has no record of its
// own, so whoever replays the log from an older manifest could not tell that it is missing.
func AppendAfter(p []byte, spliced uint64) []byte {
	return wire.AppendInt(append(p, kindAfter), spliced)
}

// A Change is rows to write to one table, or keys to delete from it.
type Change struct {
	Table uint64
	Def   *schema.Table
	Keys  pkhash.Keys // one for each row or delete

	// Cols has the rows, an array for each field or nil for all NULL. It is nil
	// for deletes.
	Cols []arrow.ArrayData

	Ranks []int64 // of each delete's ordering value, if the table has one
	Time  int64   // of the deletes, in Unix milliseconds
}

// An Offset sets or clears the offset of a source.
type Offset struct {
	Source string
	Value  int64
	Clear  bool
}

// A Batch is one atomic write.
type Batch struct {
	Changes []Change
	Offsets []Offset
	// After, if not zero, is the number of a large change that came just before it. Only Decode sets it.
	After uint64
}

// MoveOffsets sets and clears the batch's offsets in a map of them by source.
func (b *Batch) MoveOffsets(offsets map[string]int64) {
	for _, o := range b.Offsets {
		if o.Clear {
			delete(offsets, o.Source)
		} else {
			offsets[o.Source] = o.Value
		}
	}
}

// Moved returns offsets with the batch's moves. It changes a copy, if there are any.
func (b *Batch) Moved(offsets map[string]int64) map[string]int64 {
	if len(b.Offsets) == 0 {
		return offsets
	}
	moved := make(map[string]int64, len(offsets)+1)
	maps.Copy(moved, offsets)
	b.MoveOffsets(moved)
	return moved
}

// SetKeys fills Keys from the key columns among cols.
func (c *Change) SetKeys(h pkhash.Hasher, cols []arrow.ArrayData) {
	var few [4]arrow.ArrayData
	keyCols := few[:0]
	for _, col := range c.Def.Key {
		keyCols = append(keyCols, cols[col])
	}
	c.Keys.Reset()
	c.Keys.AddRows(h, keyCols)
}

// SetDeletes makes the change one that deletes its keys, with the ordering values
// among cols.
func (c *Change) SetDeletes(cols []arrow.ArrayData, now time.Time) {
	c.Cols, c.Ranks, c.Time = nil, nil, now.UnixMilli()
	if c.Def.OrderBy >= 0 {
		c.Ranks = make([]int64, c.Keys.Len())
		for i := range c.Ranks {
			c.Ranks[i] = column.Rank(cols[c.Def.OrderBy], i)
		}
	}
}

// Take returns a change of only some rows, in ascending order. The result has a
// list of columns of its own, but may share their data.
func (c *Change) Take(rows []uint32) Change {
	out := *c
	out.Cols = slices.Clone(c.Cols)
	if len(rows) == c.Keys.Len() {
		return out
	}
	out.Keys, out.Ranks = pkhash.Keys{}, nil
	for _, row := range rows {
		out.Keys.Add(c.Keys.Key(int(row)), c.Keys.Hash(int(row)))
		if c.Ranks != nil {
			out.Ranks = append(out.Ranks, c.Ranks[row])
		}
	}
	for i, col := range c.Cols {
		if col != nil {
			b := column.NewBuilder(c.Def.Fields[i].Type)
			b.Take(col, rows)
			out.Cols[i] = b.Finish().Data()
		}
	}
	return out
}

// Size returns the bytes of the rows, or of the deleted keys.
func (c *Change) Size() (size int) {
	if c.Cols == nil {
		return c.Keys.Size()
	}
	for i, col := range c.Cols {
		if col == nil {
			size += c.Keys.Len() * column.NullSize(c.Def.Fields[i].Type)
		} else {
			size += column.Size(col, 0, col.Len())
		}
	}
	return size
}

// Append appends the encoding of the change, which is nothing if it is empty.
func (c *Change) Append(p []byte) []byte {
	kind, n := byte(kindRows), c.Keys.Len()
	if n == 0 {
		return p
	}
	if c.Cols == nil {
		kind = kindDeletes
	}
	p = wire.AppendInt(wire.AppendInt(wire.AppendInt(append(p, kind), c.Table), c.Def.Version), n)
	for _, col := range c.Cols {
		if col == nil {
			p = append(p, 0)
		} else {
			p = column.Encode(append(p, 1), col, 0, n)
		}
	}
	if kind == kindDeletes {
		p = binary.AppendVarint(p, c.Time)
		for i := range n {
			p = wire.AppendBytes(p, c.Keys.Key(i))
			if c.Def.OrderBy >= 0 {
				p = binary.AppendVarint(p, c.Ranks[i])
			}
		}
	}
	return p
}

// Append appends the encoding of the offset.
func (o Offset) Append(p []byte) []byte {
	if o.Clear {
		return wire.AppendBytes(append(p, kindClearOffset), o.Source)
	}
	return binary.AppendVarint(wire.AppendBytes(append(p, kindSetOffset), o.Source), o.Value)
}

// Append appends the record of the batch.
func (b *Batch) Append(p []byte) []byte {
	for i := range b.Changes {
		p = b.Changes[i].Append(p)
	}
	for _, o := range b.Offsets {
		p = o.Append(p)
	}
	return p
}

// Decode parses a record, in place. tableOf returns the definition of a table,
// or nil.
func Decode(data []byte, h pkhash.Hasher, tableOf func(id uint64) *schema.Table) (*Batch, error) {
	b, r := new(Batch), wire.NewReader(data)
	for r.Len() > 0 {
		switch kind := r.Int(); kind {
		case kindNothing:
		case kindAfter:
			b.After = r.Uint64()
		case kindSetOffset:
			b.Offsets = append(b.Offsets, Offset{Source: string(r.Bytes()), Value: r.Int64()})
		case kindClearOffset:
			b.Offsets = append(b.Offsets, Offset{Source: string(r.Bytes()), Clear: true})
		case kindRows, kindDeletes:
			c := Change{Table: r.Uint64()}
			c.Def = tableOf(c.Table)
			if c.Def == nil || c.Def.Version != r.Uint32() {
				return nil, fmt.Errorf("table %x, or its schema, is not in the manifest", c.Table)
			}
			if kind == kindDeletes {
				c.readDeletes(r, h)
			} else if err := c.readRows(r, h); err != nil {
				return nil, err
			}
			b.Changes = append(b.Changes, c)
		default:
			return nil, fmt.Errorf("an entry has the unknown kind %d", kind)
		}
	}
	return b, r.Err()
}

func (c *Change) readRows(r *wire.Reader, h pkhash.Hasher) error {
	n := r.Int()
	c.Cols = make([]arrow.ArrayData, len(c.Def.Fields))
	for i, field := range c.Def.Fields {
		if r.Int() == 0 {
			if !field.Nullable {
				return fmt.Errorf("column %q is missing", field.Name)
			}
			continue
		}
		col, err := column.Assemble(field.Type, r)
		if err == nil && col.Len() != n {
			err = errors.New("it has the wrong number of rows")
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", field.Name, err)
		}
		c.Cols[i] = col
	}
	c.SetKeys(h, c.Cols)
	return nil
}

func (c *Change) readDeletes(r *wire.Reader, h pkhash.Hasher) {
	n := r.Count()
	c.Time = r.Int64()
	for range n {
		key := r.Bytes()
		c.Keys.Add(key, h.Sum(key))
		if c.Def.OrderBy >= 0 {
			c.Ranks = append(c.Ranks, r.Int64())
		}
	}
}
