package freshettest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/alter"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/lsmtest"
)

// Write sends a batch as one call, if there is one that can say it.
func (s *served) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	first := b.Ops[0]
	restAre := func(kind lsmtest.OpKind) bool {
		return !slices.ContainsFunc(b.Ops[1:], func(op lsmtest.Op) bool { return op.Kind != kind || op.Table != first.Table })
	}
	var send func(context.Context, freshet.TableSpec, []lsmtest.Op) error
	switch kind := first.Kind; {
	case (kind == lsmtest.OpUpsert || kind == lsmtest.OpTruncate) && restAre(lsmtest.OpUpsert):
		send = s.upsert
	case kind == lsmtest.OpDelete && restAre(kind):
		send = s.deleteKeys
	case kind == lsmtest.OpDeleteWhere && restAre(kind):
		send = s.deleteWhere
	default:
		return s.writeBeside(ctx, b)
	}
	_, spec, err := s.local.target(s.local.db, first)
	if err != nil {
		return lsmtest.Result{}, err
	}
	s.local.makeRoom(ctx)
	return lsmtest.Result{}, errorOf(send(ctx, spec, b.Ops))
}

// writeBeside writes as the service that holds the server would.
func (s *served) writeBeside(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	s.calls.add("batch in process")
	result, err := s.local.Write(ctx, b)
	if err == nil && s.local.buffered {
		err = s.local.SyncWrites(ctx)
	}
	return result, err
}

// joined returns one operation with the rows of all.
func joined(ops []lsmtest.Op) lsmtest.Op {
	all := ops[len(ops)-1]
	all.Rows = nil
	for _, op := range ops {
		all.Rows = append(all.Rows, op.Rows...)
	}
	return all
}

// upsert sends the rows in one to three batches, after a truncation as the mode replace.
func (s *served) upsert(ctx context.Context, spec freshet.TableSpec, ops []lsmtest.Op) error {
	op, label := joined(ops), "ingest"
	mode := &flightsql.TableDefinitionOptions{IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend}
	if ops[0].Kind == lsmtest.OpTruncate {
		mode.IfExists, label = flightsql.TableDefinitionOptionsTableExistsOptionReplace, "ingest that replaces"
	}
	command := &flightsql.ExecuteIngestOpts{Table: op.Table, TableDefinitionOptions: mode}
	if len(op.Rows) == 0 {
		return s.wire.ingest(ctx, "ingest that empties", command, spec.Schema)
	}
	d := diceFor(s.seed, fmt.Sprint(op.Rows[0], len(op.Rows)))
	rows, err := s.encode(spec.Schema, withDefaults(spec, op), d)
	if err != nil {
		return err
	}
	defer discard(rows)
	var parts []arrow.RecordBatch
	cuts := []int64{0, d.Int64N(rows.NumRows() + 1), d.Int64N(rows.NumRows() + 1)}[:pick(d, 1, 2, 3)]
	slices.Sort(cuts)
	for i, to := range append(cuts[1:], rows.NumRows()) {
		parts = append(parts, rows.NewSlice(cuts[i], to))
		defer parts[i].Release()
	}
	if len(parts) > 1 {
		ctx = labelled(ctx, "ingest of several batches")
	}
	return s.wire.ingest(ctx, label, command, rows.Schema(), parts...)
}

// encode throws the dice again for a list view, since arrow-go's IPC writer fails on a slice of one.
func (s *served) encode(schema *arrow.Schema, op lsmtest.Op, d dice) (arrow.RecordBatch, error) {
	isListView := func(a arrow.Array) bool {
		return a.DataType().ID() == arrow.LIST_VIEW || a.DataType().ID() == arrow.LARGE_LIST_VIEW
	}
	for {
		rows, err := s.local.encode(schema, op, d)
		if err != nil || !slices.ContainsFunc(rows.Columns(), isListView) {
			return rows, err
		}
		rows.Release()
	}
}

func (w *wire) ingest(ctx context.Context, label string, command *flightsql.ExecuteIngestOpts, schema *arrow.Schema, batches ...arrow.RecordBatch) error {
	r, err := array.NewRecordReader(schema, batches)
	if err != nil {
		return err
	}
	defer r.Release()
	_, err = w.client.ExecuteIngest(labelled(ctx, label), r, command)
	return err
}

func (s *served) deleteKeys(ctx context.Context, spec freshet.TableSpec, ops []lsmtest.Op) error {
	op := joined(ops)
	var terms []string
	runs := make([][]any, len(op.Rows))
	for _, name := range spec.Key {
		f := fieldNamed(spec.Schema, kitName(name))
		terms = append(terms, quoted(name)+" = ?")
		for i, key := range op.Rows {
			runs[i] = append(runs[i], toStored(&f, key[kitName(name)]))
		}
	}
	return s.wire.update(ctx, "delete by key", "DELETE FROM "+quoted(op.Table)+" WHERE "+strings.Join(terms, " AND "), runs...)
}

func (s *served) deleteWhere(ctx context.Context, spec freshet.TableSpec, ops []lsmtest.Op) error {
	var terms []string
	var args []any
	for _, op := range ops {
		where, more := spellWith(sendable, s.seed, spec.Schema, op.Where)
		terms, args = append(terms, "("+cmp.Or(where, "TRUE")+")"), append(args, more...)
	}
	return s.wire.update(ctx, "delete by filter", "DELETE FROM "+quoted(ops[0].Table)+" WHERE "+strings.Join(terms, " OR "), args)
}

// CreateTable ingests no rows, if a schema and a key are all that the table has.
func (s *served) CreateTable(ctx context.Context, t lsmtest.Table) error {
	s.schemas.Clear()
	spec := s.local.spec(t)
	if len(spec.Indexes)+len(spec.Defaults) > 0 || spec.Expiry != (freshet.Expiry{}) {
		s.calls.add("new table in process")
		return s.local.CreateTable(ctx, t)
	}
	return errorOf(s.wire.ingest(ctx, "ingest that creates", &flightsql.ExecuteIngestOpts{
		Table: t.Name, Options: map[string]string{"freshet.key": strings.Join(t.Key, ",")},
		TableDefinitionOptions: &flightsql.TableDefinitionOptions{IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate},
	}, spec.Schema))
}

func (s *served) Flush(ctx context.Context) error   { return s.wire.act(ctx, "flush", nil) }
func (s *served) Compact(ctx context.Context) error { return s.wire.act(ctx, "compact", nil) }

func (s *served) Alter(ctx context.Context, a lsmtest.Alteration) error {
	s.schemas.Clear()
	spec, err := from(s.local.reader, a.Table, (*freshet.Table).Spec)
	if err != nil {
		return err
	}
	change := s.changeFor(spec.Schema, a)
	if change == nil {
		s.calls.add("alter in process")
		return s.local.Alter(ctx, a)
	}
	body, err := json.Marshal(alter.Request{Table: a.Table, Changes: []alter.Change{change}})
	if err != nil {
		return err
	}
	return s.wire.act(ctx, "alter", body)
}

// changeFor returns nil for a default's value, and for a new column whose field needs the adapter's notes.
func (s *served) changeFor(schema *arrow.Schema, a lsmtest.Alteration) alter.Change {
	column, indexed := fieldNamed(schema, a.Column.Name).Name, fieldNamed(schema, a.Index.Column).Name
	index := map[lsmtest.IndexKind]string{lsmtest.IndexOrdered: "index", lsmtest.IndexText: "text", lsmtest.IndexVector: "vector"}[a.Index.Kind]
	if a.Column.Default != nil {
		return nil
	}
	switch a.Kind {
	case lsmtest.AddColumn:
		if f := s.local.field(a.Column, false); f.Equal(fieldOf(a.Column)) && f.Equal(s.local.field(a.Column, true)) {
			return alter.Change{"add": column + "=" + cell.TypeName(f)}
		}
	case lsmtest.DropColumn:
		return alter.Change{"drop": column}
	case lsmtest.RenameColumn:
		return alter.Change{"rename": column + "=" + a.NewName}
	case lsmtest.WidenColumn, lsmtest.WidenKey:
		return alter.Change{"widen": column + "=int64"}
	case lsmtest.AllowNull:
		return alter.Change{"allow-null": column}
	case lsmtest.SetDefault:
		return alter.Change{"drop-default": column}
	case lsmtest.RenameTable:
		return alter.Change{"rename-table": a.NewName}
	case lsmtest.SetLifetime:
		if e := expiryOf(schema, a.Lifetime); e.Column != "" {
			return alter.Change{"expire": e.Column + ":" + e.After.String()}
		}
		return alter.Change{"drop-expiry": "true"}
	case lsmtest.AddIndex:
		if a.Index.Kind == lsmtest.IndexVector {
			indexed += ":" + string(metrics[a.Index.Metric])
		}
		return alter.Change{"add-" + index: indexed}
	case lsmtest.DropIndex:
		return alter.Change{"drop-" + index: indexed}
	}
	return nil
}
