package shard

import (
	"encoding/binary"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Router gives each key of a table its shard. It is safe for concurrent use.
//
// The shard depends only on the key's values and the number of shards: not on the width of an
// integer, the unit or zone of a timestamp, the machine or the release. docs/formats.md defines it.
type Router struct {
	shards uint64
	key    []arrow.Field
}

// NewRouter returns the router for a table in a set with a number of shards, which [Count] gives.
// Of spec it uses the schema and the key.
func NewRouter(shards int, spec freshet.TableSpec) (*Router, error) {
	if err := checkCount(shards); err != nil {
		return nil, err
	}
	table, err := schema.New("sharded", schema.Spec{Schema: spec.Schema, Key: spec.Key})
	if err != nil {
		return nil, err
	}
	r := &Router{shards: uint64(shards)}
	for _, at := range table.Key {
		r.key = append(r.key, table.Fields[at].Field)
	}
	return r, nil
}

// Key returns the shard of a key, given as to freshet.Table.Get: one value for each key column,
// of any Go type that converts to it without loss.
func (r *Router) Key(key ...any) (int, error) {
	if len(key) != len(r.key) {
		return 0, errs.Invalid("give one value for each key column: there are %d, not %d", len(r.key), len(key))
	}
	var encoded []byte
	for i, f := range r.key {
		a, err := govalue.Array(f, key[i])
		if err != nil {
			return 0, err
		}
		if a.IsNull(0) {
			return 0, errs.Invalid("column %q: %w", f.Name, errNull)
		}
		encoded = appendValue(encoded, kindOf(f.Type), govalue.Get(a, 0))
	}
	return r.shard(encoded), nil
}

// Rows returns the shard of each row of a batch that has the key columns, by name. A NULL key is
// a *freshet.RowError.
func (r *Router) Rows(rows arrow.RecordBatch) ([]int, error) {
	if rows == nil {
		return nil, errs.Invalid("the batch is nil")
	}
	columns, kinds := make([]arrow.Array, len(r.key)), make([]arrow.Type, len(r.key))
	for i, f := range r.key {
		at := rows.Schema().FieldIndices(f.Name)
		if len(at) != 1 {
			return nil, errs.Invalid("the rows need one column %q, which is in the key, and have %d", f.Name, len(at))
		}
		columns[i], kinds[i] = rows.Column(at[0]), kindOf(f.Type)
		dt, err := schema.StorageType(columns[i].DataType())
		if err == nil && kindOf(dt) != kinds[i] && dt.ID() != arrow.NULL {
			columns[i], err = schema.Convert(columns[i], f.Type) // as a write would
		}
		if err != nil {
			return nil, errs.Invalid("column %q is %s, and the key has %s", f.Name, rows.Column(at[0]).DataType(), f.Type)
		}
	}
	shards := make([]int, rows.NumRows())
	var encoded []byte
	for row := range shards {
		encoded = encoded[:0]
		for i, a := range columns {
			value := govalue.Get(a, row)
			if value == nil {
				return nil, &errs.RowError{Row: row, Column: r.key[i].Name, Err: errNull}
			}
			encoded = appendValue(encoded, kinds[i], value)
		}
		shards[row] = r.shard(encoded)
	}
	return shards, nil
}

var errNull = errors.New("a key cannot be NULL")

func (r *Router) shard(encoded []byte) int { return int(xxhash.Sum64(encoded) % r.shards) }

// kindOf returns one type for all those in which equal values have equal encodings.
func kindOf(storage arrow.DataType) arrow.Type {
	switch id := storage.ID(); {
	case arrow.IsInteger(id):
		return arrow.INT64
	case arrow.IsDecimal(id):
		return arrow.DECIMAL128
	case id == arrow.LARGE_STRING:
		return arrow.STRING
	case id == arrow.LARGE_BINARY, id == arrow.FIXED_SIZE_BINARY:
		return arrow.BINARY
	case id == arrow.DATE32, id == arrow.DATE64:
		return arrow.TIMESTAMP
	case id == arrow.TIME32, id == arrow.TIME64:
		return arrow.DURATION
	}
	return storage.ID()
}

// appendValue encodes what govalue.Get returns. Stored data depends on every byte of it.
func appendValue(dst []byte, kind arrow.Type, value any) []byte {
	le := binary.LittleEndian
	switch v := value.(type) {
	case bool:
		if v {
			return append(dst, 1)
		}
		return append(dst, 0)
	case string:
		if kind == arrow.DECIMAL128 && strings.Contains(v, ".") {
			v = strings.TrimSuffix(strings.TrimRight(v, "0"), ".")
		}
		return append(le.AppendUint32(dst, uint32(len(v))), v...)
	case []byte:
		return append(le.AppendUint32(dst, uint32(len(v))), v...)
	case time.Time:
		return le.AppendUint32(le.AppendUint64(dst, uint64(v.Unix())), uint32(v.Nanosecond()))
	}
	n := reflect.ValueOf(value)
	if n.CanInt() {
		return le.AppendUint64(dst, uint64(n.Int()))
	}
	return le.AppendUint64(dst, n.Uint())
}
