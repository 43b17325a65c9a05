package manifest

import (
	"bytes"
	"context"
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// A Tail is log records in an object of their own: the format version, then
// each record after its length. It carries unflushed writes into a tag, a fork
// or a copy, which have no use for the log itself.
type Tail struct {
	blob.File
	// Before has more such objects, whose records come first. With them a copy that is
	// updated keeps the records that it has. It needs format 2.
	Before []blob.File `json:"before,omitempty"`
}

const tailFormat = 1

// Parts returns the objects of a tail, which may be nil, in order.
func (t *Tail) Parts() []blob.File {
	if t == nil {
		return nil
	}
	return append(slices.Clip(t.Before), t.File)
}

// Shared returns the first parts of a tail that hold just what some records begin with,
// and the records that remain. It goes by sizes and checksums, and reads nothing.
func (t *Tail) Shared(records [][]byte) (parts []blob.File, rest [][]byte) {
	for _, part := range t.Parts() {
		data, n := wire.AppendInt(nil, tailFormat), 0
		for ; n < len(records) && int64(len(data)) < part.Size; n++ {
			data = wire.AppendBytes(data, records[n])
		}
		if int64(len(data)) != part.Size || wire.Checksum(data) != part.CRC {
			break
		}
		parts, records = append(parts, part), records[n:]
	}
	return parts, records
}

// WriteTail stores records as a tail. It returns nil if there are none.
func WriteTail(ctx context.Context, st store.Store, name string, records [][]byte) (*Tail, error) {
	if len(records) == 0 {
		return nil, nil
	}
	data := wire.AppendInt(nil, tailFormat)
	for _, record := range records {
		data = wire.AppendBytes(data, record)
	}
	file, err := blob.UploadFrom(ctx, st, name, bytes.NewReader(data))
	return &Tail{File: file}, err
}

// ReadTail returns the records of a tail, which may be nil.
func ReadTail(ctx context.Context, pool *blob.Pool, tail *Tail) ([][]byte, error) {
	parts := tail.Parts()
	records := make([][][]byte, len(parts))
	err := pool.Each(ctx, len(parts), func(ctx context.Context, i int) (err error) {
		records[i], err = readPart(ctx, pool, parts[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.Concat(records...), nil
}

func readPart(ctx context.Context, pool *blob.Pool, part blob.File) (records [][]byte, err error) {
	data, err := pool.Fetch(ctx, part)
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(data)
	if v := r.Int(); v > tailFormat {
		return nil, errs.NewerFormat(part.Name, v, tailFormat)
	}
	for r.Len() > 0 {
		records = append(records, r.Bytes())
	}
	if r.Err() != nil {
		return nil, errs.Corrupt(part.Name, "%v", r.Err())
	}
	return records, nil
}
