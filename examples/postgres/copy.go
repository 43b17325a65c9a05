package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// The codes of the server's errors that are expected.
const (
	undefinedObject = "42704"
	objectInUse     = "55006"
)

func hasCode(err error, code string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.Code == code
}

// copyAll makes the slot, and copies the tables as they are where its stream begins.
//
// The snapshot that shows them so ends with this process. Hence the copy is one write with its
// offset: after a crash there is none of it, and the next run starts over with a new slot.
func (m *mirror) copyAll(ctx context.Context) error {
	err := pglogrepl.DropReplicationSlot(ctx, m.replication, m.slot, pglogrepl.DropReplicationSlotOptions{Wait: true})
	if err != nil && !hasCode(err, undefinedObject) {
		return err
	}
	slot, err := pglogrepl.CreateReplicationSlot(ctx, m.replication, m.slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return err
	}
	slog.Info("copying", "slot", m.slot)
	start, err := pglogrepl.ParseLSN(slot.ConsistentPoint)
	if err != nil {
		return err
	}
	_, err = m.sql.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '"+slot.SnapshotName+"'")
	if err != nil {
		return err
	}
	for oid := range m.tables { // of an earlier copy, which readers see until the commit
		if err := m.drop(ctx, oid); err != nil {
			return err
		}
	}
	oids, err := m.published(ctx)
	if err != nil {
		return err
	}
	for _, oid := range oids {
		if err := m.copyTable(ctx, oid); err != nil {
			return err
		}
	}
	if _, err := m.sql.Exec(ctx, "COMMIT"); err != nil {
		return err
	}
	return m.commit(ctx, start)
}

// copyTable makes up the messages that would have brought a table and its rows.
func (m *mirror) copyTable(ctx context.Context, oid uint32) error {
	src, err := m.describe(ctx, oid)
	if err != nil {
		return err
	}
	if src == nil {
		return errChanged
	}
	rel := &pglogrepl.RelationMessage{RelationID: oid, Namespace: src.schema, RelationName: src.name}
	var names []string
	for _, a := range src.attributes {
		if !a.Dropped {
			rel.Columns = append(rel.Columns, &pglogrepl.RelationMessageColumn{Name: a.Name, DataType: a.Type, TypeModifier: a.Modifier})
			names = append(names, pgx.Identifier{a.Name}.Sanitize())
		}
	}
	if err := m.define(ctx, rel, src); err != nil {
		return err
	}

	name := pgx.Identifier{src.schema, src.name}.Sanitize()
	from := "ONLY " + name
	if src.partitioned {
		from = name
	}
	rows := m.sql.PgConn().ExecParams(ctx, fmt.Sprintf("SELECT %s FROM %s", strings.Join(names, ", "), from), nil, nil, nil, nil)
	for rows.NextRow() {
		tuple := &pglogrepl.TupleData{}
		for _, text := range rows.Values() {
			value := &pglogrepl.TupleDataColumn{DataType: pglogrepl.TupleDataTypeText, Data: text}
			if text == nil {
				value.DataType = pglogrepl.TupleDataTypeNull
			}
			tuple.Columns = append(tuple.Columns, value)
		}
		if err := m.change(ctx, oid, nil, tuple); err != nil {
			return err
		}
	}
	if _, err := rows.Close(); err != nil {
		return err
	}
	return m.checkUnchanged(ctx, oid, name)
}
