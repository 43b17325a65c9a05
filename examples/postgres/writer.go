package main

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/jackc/pglogrepl"

	"github.com/freshet-db/freshet"
)

type row = map[string]any

// An op says what to do with a row.
type op int

const (
	upsert op = iota
	patch
	remove
)

// runBytes bounds the rows that wait as maps.
const runBytes = 4 << 20

// A writer gathers changes, in order, into one atomic write. That is always a bulk write, since
// a transaction does not announce its size, and a small one goes through the log like any batch.
type writer struct {
	db     *freshet.DB
	slot   string
	offset atomic.Int64  // as stored
	bulk   *freshet.Bulk // nil between writes

	// The latest rows, which have their table and op in common.
	table *freshet.Table
	op    op
	rows  []row
	size  int
}

// durable returns the position in the source's log up to which all is stored.
func (w *writer) durable() pglogrepl.LSN { return pglogrepl.LSN(w.offset.Load()) }

// add adds one row.
func (w *writer) add(ctx context.Context, t *freshet.Table, op op, r row, size int) error {
	if w.size >= runBytes {
		slog.Info("staging", "table", w.table.Name(), "rows", len(w.rows))
	}
	if len(w.rows) > 0 && (t != w.table || op != w.op || w.size >= runBytes) {
		if err := w.write(ctx, func(*freshet.Batch) {}); err != nil {
			return err
		}
	}
	w.table, w.op, w.rows, w.size = t, op, append(w.rows, r), w.size+size
	return nil
}

// write adds the rows that wait, and after them whatever more puts in the batch.
func (w *writer) write(ctx context.Context, more func(*freshet.Batch)) (err error) {
	if w.bulk == nil {
		if w.bulk, err = w.db.Bulk(ctx); err != nil {
			return err
		}
	}
	var b freshet.Batch
	switch {
	case len(w.rows) == 0:
	case w.op == upsert:
		b.UpsertMaps(w.table, w.rows)
	case w.op == patch:
		b.PatchMaps(w.table, w.rows)
		require(&b, w.table, w.rows...)
	case w.op == remove:
		b.DeleteMaps(w.table, w.rows)
	}
	w.rows, w.size = nil, 0
	more(&b)
	return w.bulk.Write(ctx, &b)
}

// require makes a write fail if rows that it has just patched or moved are absent.
func require(b *freshet.Batch, t *freshet.Table, rows ...row) {
	keys, _ := freshet.FromMaps(t, rows) // the batch has met any error already
	b.Require(t, keys, "")
}

// commit stores the changes together with the position that they lead to.
func (w *writer) commit(ctx context.Context, to pglogrepl.LSN) error {
	err := w.write(ctx, func(b *freshet.Batch) { b.Advance(w.slot, w.offset.Load(), int64(to)) })
	if err != nil {
		return err
	}
	_, err = w.bulk.Commit(ctx)
	w.bulk = nil
	if _, absent := errors.AsType[*freshet.ConditionError](err); absent {
		return lost("the source has updated a row that it never sent: %w", err)
	} else if err != nil {
		return err
	}
	w.offset.Store(int64(to))
	slog.Info("applied", "lsn", to)
	return nil
}

// abandon discards what is not committed.
func (w *writer) abandon() {
	if w.bulk != nil {
		w.bulk.Close()
	}
}
