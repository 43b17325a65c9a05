package server

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// atHeader names a tag or a version to read.
const atHeader = "freshet-at"

// tables is a database, or a snapshot of one.
type tables interface {
	Tables() []string
	Table(name string) (*freshet.Table, error)
	Describe(ctx context.Context, sql string, args ...any) (freshet.Description, error)
	Query(ctx context.Context, sql string, args ...any) (*freshet.Rows, error)
}

// reading runs fn on what a call asks to read.
func (c *commands) reading(ctx context.Context, fn func(tables) error) error {
	at := header(ctx, atHeader)
	if at == "" {
		return fn(c.db)
	}
	snap, err := c.db.Snapshot(ctx, freshet.At(at))
	if err != nil {
		return err
	}
	defer snap.Close()
	return fn(snap)
}

// describe checks the statement of a handle, which may lack its arguments.
func (c *commands) describe(ctx context.Context, h handle) (s statement, d freshet.Description, err error) {
	if s, err = h.statement(); err != nil {
		return s, d, err
	}
	err = c.reading(ctx, func(t tables) (err error) {
		var args []any
		if len(s.runs) > 0 {
			args = s.runs[0]
		}
		d, err = t.Describe(ctx, s.sql, args...)
		return err
	})
	return s, d, err
}

func (c *commands) CreatePreparedStatement(ctx context.Context, r flightsql.ActionCreatePreparedStatementRequest) (out flightsql.ActionCreatePreparedStatementResult, _ error) {
	h, err := newHandle(r.GetQuery())
	if err != nil {
		return out, err
	}
	_, d, err := c.describe(ctx, h)
	out.Handle, out.DatasetSchema, out.IsUpdate = h, d.Schema, new(d.Schema == nil)
	out.ParameterSchema = parameters(ctx, d.Args)
	return out, err
}

// parameters returns the schema of a statement's arguments, as drivers can use it. JDBC needs one, and writes
// milliseconds or days whatever the unit. arrow-go's database/sql driver does better with none.
func parameters(ctx context.Context, types []arrow.DataType) *arrow.Schema {
	if strings.HasPrefix(header(ctx, "user-agent"), "grpc-go/") {
		return nil
	}
	fields := make([]arrow.Field, len(types))
	for i, dt := range types {
		switch given := dt.(type) {
		case *arrow.TimestampType:
			dt = &arrow.TimestampType{Unit: arrow.Millisecond, TimeZone: given.TimeZone}
		case *arrow.Time32Type, *arrow.Time64Type:
			dt = arrow.FixedWidthTypes.Time32ms
		case *arrow.Date64Type:
			dt = arrow.FixedWidthTypes.Date32
		case *arrow.DurationType, *arrow.Float16Type: // which JDBC cannot bind
			dt = arrow.BinaryTypes.String
		}
		fields[i] = arrow.Field{Name: "$" + strconv.Itoa(i+1), Type: dt, Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

func (*commands) ClosePreparedStatement(context.Context, flightsql.ActionClosePreparedStatementRequest) error {
	return nil
}

func (c *commands) GetSchemaStatement(ctx context.Context, q flightsql.StatementQuery, _ *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	h, err := newHandle(q.GetQuery())
	if err != nil {
		return nil, err
	}
	return c.schema(ctx, h)
}

func (c *commands) GetSchemaPreparedStatement(ctx context.Context, q flightsql.PreparedStatementQuery, _ *flight.FlightDescriptor) (*flight.SchemaResult, error) {
	return c.schema(ctx, q.GetPreparedStatementHandle())
}

func (c *commands) schema(ctx context.Context, h handle) (*flight.SchemaResult, error) {
	_, d, err := c.describe(ctx, h)
	return &flight.SchemaResult{Schema: serialize(d.Schema)}, statusOf(err) // here, for the host's interceptors to see
}

// serialize takes nil for a schema without fields.
func serialize(s *arrow.Schema) []byte {
	if s == nil {
		s = arrow.NewSchema(nil, nil)
	}
	return flight.SerializeSchema(s, memory.DefaultAllocator)
}

func (c *commands) GetFlightInfoStatement(ctx context.Context, q flightsql.StatementQuery, _ *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	h, err := newHandle(q.GetQuery())
	if err != nil {
		return nil, err
	}
	return c.execute(ctx, h)
}

func (c *commands) GetFlightInfoPreparedStatement(ctx context.Context, q flightsql.PreparedStatementQuery, _ *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return c.execute(ctx, q.GetPreparedStatementHandle())
}

// execute gives a ticket for a SELECT. Some drivers send every statement this way, and need not fetch a result, so
// it runs a DELETE at once. A ticket thus never writes.
func (c *commands) execute(ctx context.Context, h handle) (_ *flight.FlightInfo, err error) {
	defer func() { err = statusOf(err) }() // for the host's interceptors to see
	s, d, err := c.describe(ctx, h)
	if err != nil {
		return nil, err
	}
	info := &flight.FlightInfo{Schema: serialize(d.Schema), FlightDescriptor: &flight.FlightDescriptor{Type: flight.DescriptorCMD}, TotalRecords: -1, TotalBytes: -1}
	if d.Schema == nil {
		info.TotalRecords, err = c.delete(ctx, s)
		return info, err
	}
	ticket, err := flightsql.CreateStatementQueryTicket(h)
	info.Endpoint = []*flight.FlightEndpoint{{Ticket: &flight.Ticket{Ticket: ticket}}}
	return info, err
}

func (c *commands) sendRows(ctx context.Context, h handle, to flight.DataStreamWriter) error {
	s, err := h.statement()
	if err != nil {
		return err
	} else if len(s.runs) != 1 {
		return errs.Invalid("a SELECT takes one row of arguments, not %d; for several keys, give a list to IN ?", len(s.runs))
	}
	return c.reading(ctx, func(t tables) error {
		rows, err := t.Query(ctx, s.sql, s.runs[0]...)
		if err != nil {
			return err
		}
		defer rows.Release()
		w := flight.NewRecordWriter(to, ipc.WithSchema(rows.Schema()))
		for err == nil && rows.Next() {
			err = sendBatch(w, rows.RecordBatch())
		}
		if err = cmp.Or(err, rows.Err()); err != nil {
			return err
		}
		return w.Close()
	})
}

// sentBytes bounds a message of more than one row. It is well within the 4 MiB that clients take by
// default, and is about what one that does not read leaves waiting.
const sentBytes = 1 << 20

func sendBatch(w *flight.Writer, batch arrow.RecordBatch) error {
	rows, size := batch.NumRows(), 0
	for _, values := range batch.Columns() {
		size += column.Size(values.Data(), 0, int(rows))
	}
	if rows == 1 && size > limits.RowBytes+sentBytes { // it has one column many times
		return status.Errorf(codes.ResourceExhausted, "a row of the result has %d MiB, and the limit is %d", size>>20, limits.RowBytes>>20)
	} else if size <= sentBytes || rows == 1 {
		return w.Write(batch)
	}
	if err := sendBatch(w, batch.NewSlice(0, rows/2)); err != nil {
		return err
	}
	return sendBatch(w, batch.NewSlice(rows/2, rows))
}
