package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/foreign"
)

// maxIngests is how many run at once, since each holds a batch and a share of the memory budget. Others wait.
const maxIngests = 8

// An upload is the messages of a DoPut.
type upload struct {
	receive func() (*flight.FlightData, error)
	next    *flight.FlightData
	err     error // of receive; io.EOF only if the client has said that there is no more
}

// message returns the next that has Arrow in it.
func (u *upload) message() (meta, body []byte, _ error) {
	for u.err == nil && len(u.next.GetDataHeader()) == 0 {
		u.next, u.err = u.receive()
	}
	m := u.next
	u.next = nil
	return m.GetDataHeader(), m.GetDataBody(), u.err
}

// cause returns why the upload broke off, which a reader of Arrow would report as damage, or else err.
func (u *upload) cause(err error) error {
	if u.err != nil && !errors.Is(u.err, io.EOF) {
		return u.err
	}
	return err
}

func (c *commands) put(ctx context.Context, receive func() (*flight.FlightData, error)) (*flight.PutResult, error) {
	in := &upload{receive: receive}
	in.next, in.err = receive()
	var packed anypb.Any
	_ = proto.Unmarshal(in.next.GetFlightDescriptor().GetCmd(), &packed) // what fails here fails below
	command, err := packed.UnmarshalNew()
	if err != nil {
		return nil, in.cause(errs.Invalid("the upload does not start with a command of Flight SQL"))
	}
	reply, err := c.receive(ctx, command, in)
	if err != nil {
		return nil, in.cause(err)
	}
	metadata, err := proto.Marshal(reply)
	return &flight.PutResult{AppMetadata: metadata}, err
}

func (c *commands) receive(ctx context.Context, command proto.Message, in *upload) (_ proto.Message, err error) {
	var h handle
	switch command := command.(type) {
	case *pb.CommandPreparedStatementQuery:
		h, err = handle(command.GetPreparedStatementHandle()).bind(in)
		return &pb.DoPutPreparedStatementResult{PreparedStatementHandle: h}, err
	case *pb.CommandStatementIngest:
		rows, err := c.ingest(ctx, command, in)
		return &pb.DoPutUpdateResult{RecordCount: rows}, err
	case *pb.CommandPreparedStatementUpdate:
		h, err = handle(command.GetPreparedStatementHandle()).bind(in)
	case *pb.CommandStatementUpdate:
		h, err = newHandle(command.GetQuery())
	default:
		err = errs.Invalid("the server takes no upload for %s", proto.MessageName(command))
	}
	if err != nil {
		return nil, err
	}
	s, err := h.statement()
	if err != nil {
		return nil, err
	}
	rows, err := c.delete(ctx, s)
	return &pb.DoPutUpdateResult{RecordCount: rows}, err
}

// delete runs a statement for all its rows of arguments, as one write.
func (c *commands) delete(ctx context.Context, s statement) (rows int64, _ error) {
	if err := mayWrite(ctx); err != nil {
		return 0, err
	}
	var b freshet.Batch
	for _, args := range s.runs {
		b.Exec(c.db, s.sql, args...)
	}
	result, err := c.db.Write(ctx, &b)
	return int64(result.Deleted), c.durable(ctx, err)
}

// durable follows a write, which the database may only have buffered.
func (c *commands) durable(ctx context.Context, err error) error {
	if err != nil {
		return err
	}
	if err := c.db.Sync(ctx); err != nil {
		return errs.New(freshet.ErrUnknownOutcome, "the write is made, but may not be durable: %w", err)
	}
	return nil
}

// ingest upserts all the batches of an upload, or none.
func (c *commands) ingest(ctx context.Context, command *pb.CommandStatementIngest, in *upload) (rows int64, _ error) {
	if err := mayWrite(ctx); err != nil {
		return 0, err
	}
	if err := c.ingests.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer c.ingests.Release(1)
	r, err := foreign.NewMessages(in.message, MaxMessageSize)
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
			b.Reset()
			b.Upsert(t, batch)
			err = atRow(bulk.Write(ctx, &b), rows)
			rows += batch.NumRows()
		}
	}
	if !errors.Is(err, io.EOF) || !errors.Is(in.err, io.EOF) {
		return 0, err
	}
	_, err = bulk.Commit(ctx)
	return rows, c.durable(ctx, err)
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
