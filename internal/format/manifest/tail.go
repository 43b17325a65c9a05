package manifest

import (
	"bytes"
	"context"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// A tail is log records in an object of their own: the format version, then
// each record after its length. It carries unflushed writes into a tag, a fork
// or a copy, which have no use for the log itself.
const tailFormat = 1

// WriteTail stores records as a tail. It returns nil if there are none.
func WriteTail(ctx context.Context, st store.Store, name string, records [][]byte) (*blob.File, error) {
	if len(records) == 0 {
		return nil, nil
	}
	data := wire.AppendInt(nil, tailFormat)
	for _, record := range records {
		data = wire.AppendBytes(data, record)
	}
	file, err := blob.UploadFrom(ctx, st, name, bytes.NewReader(data))
	return &file, err
}

// ReadTail returns the records of a tail, which may be nil.
func ReadTail(ctx context.Context, pool *blob.Pool, tail *blob.File) (records [][]byte, err error) {
	if tail == nil {
		return nil, nil
	}
	data, err := pool.Fetch(ctx, *tail)
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(data)
	if v := r.Int(); v > tailFormat {
		return nil, errs.NewerFormat(tail.Name, v, tailFormat)
	}
	for r.Len() > 0 {
		records = append(records, r.Bytes())
	}
	if r.Err() != nil {
		return nil, errs.Corrupt(tail.Name, "%v", r.Err())
	}
	return records, nil
}
