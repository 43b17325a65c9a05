package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/freshet-db/freshet/bench/internal/dataset"
)

// A row is stored under its big-endian id, with its other columns at these places.
const (
	keyBytes   = 8
	atValue    = 8
	atNull     = 16
	atCategory = 17
	atPayload  = atCategory + dataset.CategoryBytes
	pairBytes  = keyBytes + atPayload + dataset.PayloadBytes
)

type pebbleTable struct {
	db  *pebble.DB
	dir string
}

func (b *bench) createPebble() (*pebbleTable, error) {
	dir, err := b.newDir()
	if err != nil {
		return nil, err
	}
	opts := &pebble.Options{MemTableSize: 64 << 20, CacheSize: 1 << 30, Logger: quietLogger{pebble.DefaultLogger}}
	for i := range opts.Levels {
		opts.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	// Random payloads do not compress, so trying would only slow Pebble down.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	db, err := pebble.Open(dir, opts)
	return &pebbleTable{db, dir}, err
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func (p *pebbleTable) discard() error              { return errors.Join(p.db.Close(), os.RemoveAll(p.dir)) }
func (p *pebbleTable) flush(context.Context) error { return p.db.Flush() }

func (p *pebbleTable) compact(ctx context.Context) error {
	return p.db.Compact(ctx, []byte{0}, bytes.Repeat([]byte{0xff}, keyBytes+1), true)
}

// prepare encodes the rows and sorts them by key, which suits Pebble's skip list.
func (p *pebbleTable) prepare(_ context.Context, s dataset.Stream, ts int64, n int) write {
	rows := make([]dataset.Row, n)
	for i := range rows {
		rows[i] = s.Row(ts + int64(i))
	}
	slices.SortFunc(rows, func(a, b dataset.Row) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.TS, b.TS)) })
	pairs := make([]byte, 0, n*pairBytes)
	for _, row := range rows {
		pairs = appendPair(pairs, row)
	}
	return func() error {
		batch := p.db.NewBatch()
		defer batch.Close()
		for pair := range slices.Chunk(pairs, pairBytes) {
			if err := batch.Set(pair[:keyBytes], pair[keyBytes:], nil); err != nil {
				return err
			}
		}
		return batch.Commit(pebble.Sync)
	}
}

func (p *pebbleTable) get(_ context.Context, keys []int64) (d dataset.Digest, err error) {
	key := make([]byte, keyBytes)
	for _, id := range keys {
		binary.BigEndian.PutUint64(key, uint64(id))
		value, closer, err := p.db.Get(key)
		if err != nil {
			return d, err
		}
		d.Add(decodePair(key, value))
		if err := closer.Close(); err != nil {
			return d, err
		}
	}
	return d, nil
}

func (p *pebbleTable) digest(context.Context) (d dataset.Digest, err error) {
	it, err := p.db.NewIter(nil)
	if err != nil {
		return d, err
	}
	for it.First(); it.Valid(); it.Next() {
		d.Add(decodePair(it.Key(), it.Value()))
	}
	return d, it.Close()
}

func appendPair(dst []byte, r dataset.Row) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(r.ID))
	dst = binary.LittleEndian.AppendUint64(dst, uint64(r.TS))
	dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(r.Value))
	var null byte
	if r.Null {
		null = 1
	}
	return append(append(append(dst, null), r.Category...), r.Payload...)
}

// decodePair returns a row whose strings lie in Pebble's memory.
func decodePair(key, value []byte) dataset.Row {
	return dataset.Row{
		ID:       int64(binary.BigEndian.Uint64(key)),
		TS:       int64(binary.LittleEndian.Uint64(value)),
		Value:    math.Float64frombits(binary.LittleEndian.Uint64(value[atValue:])),
		Null:     value[atNull] == 1,
		Category: unsafe.String(&value[atCategory], dataset.CategoryBytes),
		Payload:  unsafe.String(&value[atPayload], dataset.PayloadBytes),
	}
}
