package server

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow/flight"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
)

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
	if errors.Is(in.err, io.EOF) {
		return nil, errs.Invalid("the upload is empty, and does not even name its table; for an ingest of no rows, send one empty batch")
	}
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
		if err := cmp.Or(ctx.Err(), b.Err()); err != nil {
			return 0, err
		}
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
