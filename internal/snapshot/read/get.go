package read

import (
	"context"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// appendKey appends the encoding of a key given as Go values.
func appendKey(dst []byte, def *schema.Table, values []any) ([]byte, error) {
	if len(values) != len(def.Key) {
		return nil, errs.Invalid("the key of table %q has %d columns, and %d values were given", def.Name, len(def.Key), len(values))
	}
	for i, value := range values {
		// The commonest keys are encoded directly: an array would cost more than the lookup.
		field := &def.Fields[def.Key[i]].Field
		if n, ok := value.(int); ok && field.Type.ID() == arrow.INT64 {
			dst = binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
		} else if n, ok := value.(int64); ok && field.Type.ID() == arrow.INT64 {
			dst = binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
		} else if s, ok := value.(string); ok && field.Type.ID() == arrow.STRING {
			dst = column.AppendOrderedBytes(slices.Grow(dst, len(s)+2), unsafe.Slice(unsafe.StringData(s), len(s)))
		} else if a, err := govalue.Array(*field, value); err == nil {
			dst = column.AppendOrdered(dst, a.Data(), 0)
		} else {
			return nil, errs.Invalid("key column %q of table %q: %w", field.Name, def.Name, err)
		}
	}
	return dst, nil
}

// Get returns the values of the live row with a key, or nil.
func Get(ctx context.Context, v snapshot.View, key []any) ([]any, error) {
	encoded, err := appendKey(nil, v.Def, key)
	if err != nil {
		return nil, err
	}
	e, err := v.Live.Find(ctx, encoded, v.Def.All)
	if err != nil {
		return nil, err
	}
	return values(ctx, v, e)
}

func values(ctx context.Context, v snapshot.View, e scan.Entry) ([]any, error) {
	if !e.IsRow() {
		return nil, nil
	}
	row := make([]any, len(v.Def.Fields))
	return row, v.Live.Cells(ctx, e.Row(), v.Def.All, func(col int, a arrow.Array, i int) { row[col] = govalue.Get(a, i) })
}

// GetMany is Get for many keys. A composite key is a []any.
func GetMany(ctx context.Context, v snapshot.View, keys []any) ([][]any, error) {
	var encoded pkhash.Keys
	var key []byte
	for i, k := range keys {
		parts, ok := k.([]any)
		if !ok {
			parts = keys[i : i+1]
		}
		var err error
		if key, err = appendKey(key[:0], v.Def, parts); err != nil {
			return nil, errs.Invalid("key %d: %w", i, err)
		}
		encoded.Add(key, v.Hasher.Sum(key))
	}
	entries, err := v.Live.FindAll(ctx, &encoded, v.Def.All)
	if err != nil {
		return nil, err
	}
	rows := make([][]any, len(keys))
	for i, e := range entries {
		if rows[i], err = values(ctx, v, e); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// Take returns the live rows among those with the given ids, in that order.
func Take(ctx context.Context, v snapshot.View, ids []uint64, names []string) (arrow.RecordBatch, error) {
	cols, err := columns(v, names)
	if err != nil {
		return nil, err
	}
	entries, err := v.Live.FindIDs(ctx, ids)
	if err != nil {
		return nil, err
	}
	return Result(ctx, v, cols, scan.RowsOf(entries))
}
