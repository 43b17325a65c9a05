package main

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/freshet-db/freshet"
)

const (
	linger    = 10 * time.Millisecond // for which a transaction waits for others to share its write
	heartbeat = time.Second
)

// follow applies the slot's stream from the stored offset on.
func (m *mirror) follow(ctx context.Context) error {
	if err := m.start(ctx); err != nil {
		return err
	}
	slog.Info("following", "slot", m.slot, "lsn", m.durable())
	messages := make(chan any, 64)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.receive(ctx, messages) })
	group.Go(func() error { return m.consume(ctx, messages) })
	group.Go(func() error { return m.confirm(ctx) })
	return group.Wait()
}

func (m *mirror) start(ctx context.Context) error {
	if err := m.checkSlot(ctx, m.slot, m.durable()); err != nil {
		return err
	}
	name := strings.ReplaceAll(pgx.Identifier{m.publication}.Sanitize(), "'", "''")
	options := pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names '" + name + "'"}}
	for {
		err := pglogrepl.StartReplication(ctx, m.replication, m.slot, m.durable(), options)
		if !hasCode(err, objectInUse) {
			return err
		}
		slog.Info("waiting for the server to notice that the last run has ended")
		time.Sleep(heartbeat)
	}
}

// confirm tells the server which of its log it may discard: only what is durable here. It has a
// goroutine to itself, since the server hangs up on a client that is silent during a long commit.
func (m *mirror) confirm(ctx context.Context) error {
	for {
		err := pglogrepl.SendStandbyStatusUpdate(ctx, m.replication, pglogrepl.StandbyStatusUpdate{WALWritePosition: m.durable()})
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(heartbeat):
		}
	}
}

// receive passes on pgoutput's messages and the server's keep-alives.
func (m *mirror) receive(ctx context.Context, messages chan<- any) error {
	for {
		received, err := m.replication.ReceiveMessage(ctx)
		var msg any
		switch r := received.(type) {
		case *pgproto3.CopyData:
			msg, err = parse(r.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(r)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case messages <- msg:
		}
	}
}

func parse(data []byte) (any, error) {
	if data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		return pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
	}
	record, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return nil, err
	}
	return pglogrepl.Parse(record.WALData) // which copies the values
}

// consume applies messages, and commits only between the source's transactions.
func (m *mirror) consume(ctx context.Context, messages <-chan any) error {
	var (
		inside  bool             // a transaction
		reached = m.durable()    // the end of the last one
		timer   <-chan time.Time // runs while reached is not durable
	)
	for {
		if timer == nil && reached > m.durable() {
			timer = time.After(linger)
		}
		due := timer
		if inside {
			due = nil
		}
		var err error
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-due:
			timer, err = nil, m.commit(ctx, reached)
		case msg := <-messages:
			switch msg := msg.(type) {
			case *pglogrepl.BeginMessage:
				inside, m.xid = true, msg.Xid
			case *pglogrepl.CommitMessage:
				inside, reached = false, msg.TransactionEndLSN
			case pglogrepl.PrimaryKeepaliveMessage:
				if !inside { // Pass over the log of other tables, or the server would keep it.
					reached = max(reached, msg.ServerWALEnd)
				}
			default:
				err = m.apply(ctx, msg)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (m *mirror) apply(ctx context.Context, msg any) error {
	switch msg := msg.(type) {
	case *pglogrepl.RelationMessage:
		return m.relation(ctx, msg)
	case *pglogrepl.InsertMessage:
		return m.change(ctx, msg.RelationID, nil, msg.Tuple)
	case *pglogrepl.UpdateMessage:
		return m.change(ctx, msg.RelationID, msg.OldTuple, msg.NewTuple)
	case *pglogrepl.DeleteMessage:
		return m.change(ctx, msg.RelationID, msg.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		return m.write(ctx, func(b *freshet.Batch) {
			for _, oid := range msg.RelationIDs {
				if t := m.tables[oid]; t != nil {
					b.Truncate(t.Table)
				}
			}
		})
	}
	return nil
}

// change applies an insert, an update or a delete. An update need not say what the row was
// before unless its key changes, and leaves out large (TOAST) values that stay the same.
func (m *mirror) change(ctx context.Context, oid uint32, before, after *pglogrepl.TupleData) error {
	t := m.tables[oid]
	if t == nil {
		return nil // it has left the publication since
	}
	key, keySize, err := t.decode(before, true)
	if err != nil {
		return err
	}
	if after == nil {
		return m.add(ctx, t.Table, remove, key, keySize)
	}
	values, size, err := t.decode(after, false)
	if err != nil {
		return err
	}
	moved := false
	for name, old := range key {
		if _, ok := values[name]; !ok { // a key may be such a value too
			values[name] = old
		}
		moved = moved || !reflect.DeepEqual(values[name], old)
	}
	switch {
	case moved:
		return m.write(ctx, func(b *freshet.Batch) {
			b.Move(t.Table, key, values)
			require(b, t.Table, values)
		})
	case len(values) < len(t.columns):
		return m.add(ctx, t.Table, patch, values, size)
	default:
		return m.add(ctx, t.Table, upsert, values, size)
	}
}

// decode returns the values that a tuple has, or only those of the key, and about their bytes.
func (t *table) decode(tuple *pglogrepl.TupleData, onlyKey bool) (values row, size int, err error) {
	if tuple == nil {
		return nil, 0, nil
	}
	values = make(row, len(t.columns))
	for i, value := range tuple.Columns {
		switch c := t.columns[i]; {
		case onlyKey && !c.key, value.DataType == pglogrepl.TupleDataTypeToast:
		case value.DataType == pglogrepl.TupleDataTypeNull:
			values[c.name] = nil
		default:
			if values[c.name], err = c.decode(string(value.Data)); err != nil {
				return nil, 0, fmt.Errorf("table %q, column %q: %w", t.Name(), c.name, err)
			}
			size += len(value.Data)
		}
	}
	return values, size + 64*len(values), nil
}
