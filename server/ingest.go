package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/format/foreign"
	"github.com/freshet-db/freshet/internal/types/cell"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/internal/types/temporal"
)

// maxIngests is how many run at once, since each holds a batch and a share of the memory budget. Others wait.
const maxIngests = 8

// ingest upserts all the batches of an upload, or none.
func (c *commands) ingest(ctx context.Context, command *pb.CommandStatementIngest, in *upload) (rows int64, _ error) {
	if err := mayWrite(ctx); err != nil {
		return 0, err
	}
	if err := c.ingests.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer c.ingests.Release(1)
	r, err := foreign.NewMessages(in.message, maxMessageBytes)
	if err != nil {
		return 0, err
	}
	var b freshet.Batch
	t, err := c.target(&b, command, r.Schema)
	if err != nil {
		return 0, err
	}
	bulk, err := c.db.Bulk(ctx)
	if err != nil {
		return 0, err
	}
	defer bulk.Close()
	for err = bulk.Write(ctx, &b); err == nil; {
		var batch arrow.RecordBatch
		if batch, err = r.Next(); err == nil {
			err = atRow(upsert(ctx, bulk, t, batch), rows)
			rows += batch.NumRows()
		}
	}
	if !errors.Is(err, io.EOF) || !errors.Is(in.err, io.EOF) {
		return 0, err
	}
	_, err = bulk.Commit(ctx)
	return rows, c.durable(ctx, err)
}

func upsert(ctx context.Context, bulk *freshet.Bulk, t *freshet.Table, rows arrow.RecordBatch) error {
	spec, err := t.Spec()
	if err != nil {
		return err
	}
	fields, columns := rows.Schema().Fields(), slices.Clone(rows.Columns())
	for i, from := range fields {
		if to, ok := spec.Schema.FieldsByName(from.Name); ok && narrows(from.Type, to[0].Type, rows.NumRows()) {
			var row int
			if columns[i], row, err = cell.Convert(columns[i], from, to[0], cell.Style{}); err != nil {
				return &freshet.RowError{Table: t.Name(), Row: row, Column: from.Name, Err: err}
			}
			fields[i] = to[0]
			fields[i].Nullable = true
		}
	}
	var b freshet.Batch
	b.Upsert(t, array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows.NumRows()))
	return bulk.Write(ctx, &b)
}

// narrows reports whether a column is converted value by value, as a file's is. A dataframe's numbers have 64 bits
// whatever the table's have, which a write refuses by type. The conversion is only for results of a known size.
func narrows(from, to arrow.DataType, rows int64) bool {
	if schema.Converts(from, to) || rows > int64(limits.BatchBytes/max(column.NullSize(to), 1)) {
		return false
	} else if list, ok := from.(arrow.ListLikeType); ok {
		return schema.IsVector(to) && (arrow.IsFloating(list.Elem().ID()) || arrow.IsInteger(list.Elem().ID()))
	}
	_, fixed := to.(arrow.FixedWidthDataType)
	counted := temporal.IsInstant(to) && (arrow.IsInteger(from.ID()) || arrow.IsFloating(from.ID())) // from when, and in what?
	return fixed && isArgument(from, false) && !counted
}

// atRow counts a bad row from the start of the ingest, since drivers cut that into batches as they like.
func atRow(err error, before int64) error {
	if bad, ok := errors.AsType[*freshet.RowError](err); ok {
		return errs.Invalid("table %q, row %d, column %q: %w", bad.Table, before+int64(bad.Row), bad.Column, bad.Err)
	}
	return err
}

// target returns the table of an ingest, and adds to b what must be done to it first.
func (c *commands) target(b *freshet.Batch, command *pb.CommandStatementIngest, columns *arrow.Schema) (*freshet.Table, error) {
	if command.GetTemporary() || command.GetCatalog()+command.GetSchema() != "" || len(command.GetTransactionId()) > 0 {
		return nil, errs.Invalid("there are no temporary tables, catalogues, schemas or transactions; each ingest is atomic by itself")
	}
	name, mode := command.GetTable(), command.GetTableDefinitionOptions()
	t, err := c.db.Table(name)
	switch {
	case errors.Is(err, freshet.ErrNotFound) && mode.GetIfNotExist() == flightsql.TableDefinitionOptionsTableNotExistOptionCreate:
		option := func(key string) string {
			stated, _ := columns.Metadata().GetValue(key)
			return cmp.Or(command.GetOptions()[key], stated)
		}
		spec := freshet.TableSpec{Schema: arrow.NewSchema(columns.Fields(), nil), OrderBy: option("freshet.order_by")}
		if option("freshet.key") == "" {
			return nil, errs.Invalid(`there is no table %q; to create it, name its key in the schema's metadata: {"freshet.key": "id"}`, name)
		}
		for key := range strings.SplitSeq(option("freshet.key"), ",") {
			spec.Key = append(spec.Key, strings.TrimSpace(key))
		}
		return b.CreateTable(c.db, name, spec), b.Err()
	case err != nil:
		return nil, err
	case mode.GetIfExists() == flightsql.TableDefinitionOptionsTableExistsOptionFail:
		return nil, errs.New(errs.ErrExist, "table %q already exists; to upsert into it, use the mode append", name)
	case mode.GetIfExists() == flightsql.TableDefinitionOptionsTableExistsOptionReplace:
		b.Truncate(t)
	}
	return t, nil
}
