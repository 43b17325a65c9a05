package pqfile

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"

	"github.com/freshet-db/freshet/internal/types/column"
)

// Pages that are fetched from a store share a request if they lie at most
// requestGap apart and within requestBytes.
const (
	requestGap   = 256 << 10
	requestBytes = 8 << 20
)

var pageBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Take returns one field of some rows of a row group. The rows count from the
// start of the group and ascend. Each page is read at most once.
func (f *File) Take(ctx context.Context, group, field int, rows []int64) (a arrow.Array, err error) {
	err = f.guard(func() (err error) {
		a, err = f.takeFromPages(ctx, group, field, rows)
		return err
	})
	if errors.Is(err, errUnsupported) {
		return f.takeInOrder(ctx, group, field, rows)
	}
	return a, err
}

// Seekable reports whether Take is likely to go straight to a row. Otherwise it
// decodes the row group up to there.
func (f *File) Seekable(group, field int) bool {
	l := f.leaf(field)
	if l == nil {
		return false
	}
	c := f.meta.RowGroups[group].Columns[l.index]
	for _, e := range c.MetaData.Encodings {
		if strings.HasPrefix(e.String(), "DELTA") {
			return false
		}
	}
	return l.maxRep == 0 || c.IsSetOffsetIndexOffset()
}

func (f *File) takeFromPages(ctx context.Context, group, field int, rows []int64) (arrow.Array, error) {
	l := f.leaf(field)
	if l == nil {
		return nil, errUnsupported
	}
	c, err := f.chunk(ctx, group, field, l)
	if err != nil {
		return nil, err
	}
	if len(c.offsets) == 0 {
		return nil, errUnsupported
	}
	buffer := pageBuffers.Get().(*[]byte)
	defer pageBuffers.Put(buffer)

	s := newSink(l, len(rows))
	var held []byte // the file's bytes from heldAt
	var heldAt int64
	for len(rows) > 0 {
		i := c.pageOf(rows[0])
		if c.offsets[i+1] > heldAt+int64(len(held)) {
			heldAt = c.offsets[i]
			if held, err = f.bytes(ctx, heldAt, f.requestEnd(c, i, rows)); err != nil {
				return nil, err
			}
		}
		p, err := f.openPage(ctx, c, held[c.offsets[i]-heldAt:], buffer)
		if err != nil {
			return nil, err
		}
		for at := c.firstRows[i]; len(rows) > 0 && rows[0] < c.firstRows[i+1]; at, rows = rows[0]+1, rows[1:] {
			if err := s.takeRow(&p, int(rows[0]-at)); err != nil {
				return nil, err
			}
		}
	}
	return s.finish(f.Fields[field].Type)
}

func (c *chunk) pageOf(row int64) int {
	i, _ := slices.BinarySearch(c.firstRows, row+1)
	return i - 1
}

// requestEnd returns where a read that starts at a page should end.
func (f *File) requestEnd(c *chunk, first int, rows []int64) int64 {
	if f.unmap != nil {
		return c.offsets[len(c.offsets)-1]
	}
	end := c.offsets[first+1]
	for _, row := range rows {
		i := c.pageOf(row)
		if c.offsets[i]-end > requestGap || c.offsets[i+1]-c.offsets[first] > requestBytes {
			break
		}
		end = c.offsets[i+1]
	}
	return end
}

func (f *File) openPage(ctx context.Context, c *chunk, data []byte, buffer *[]byte) (page, error) {
	h, body, _, err := splitPage(data)
	if err != nil {
		return page{}, err
	}
	p, err := c.open(h, body, buffer)
	if err == nil {
		err = p.startValues(c.physical)
	}
	if err == nil && p.encoding == parquet.Encodings.RLEDict {
		p.dictionary, err = f.dictionary(ctx, c)
	}
	return p, err
}

// takeInOrder decodes a column up to the last row that is wanted.
func (f *File) takeInOrder(ctx context.Context, group, field int, rows []int64) (arrow.Array, error) {
	enough := errors.New("no more rows are wanted")
	b := column.NewBuilder(f.Fields[field].Type)
	err := f.Read(ctx, group, []int{field}, nil, func(first int64, n int, columns []arrow.Array) error {
		batch, err := Conform(columns[0], f.Fields[field].Type)
		if err != nil {
			return err
		}
		for ; len(rows) > 0; rows = rows[1:] {
			at := int(rows[0] - first)
			if at >= n {
				return nil
			}
			b.Append(batch.Data(), at, at+1)
		}
		return enough
	})
	if err != nil && !errors.Is(err, enough) {
		return nil, err
	}
	return b.Finish(), nil
}
