//go:build linux

package main

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// A bareServer gives one answer to every statement, from memory. It looks at no token, command or
// argument, and all its replies but the batches are encoded beforehand.
type bareServer struct {
	flight.BaseFlightServer
	prepared flight.Result
	bound    flight.PutResult
	info     flight.FlightInfo
	schema   *arrow.Schema
	batches  []arrow.RecordBatch
}

var bareTicket = &flight.Ticket{Ticket: []byte("answer")}

// newBareServer reads the answer from an Arrow stream.
func newBareServer(answer io.Reader) (*bareServer, error) {
	r, err := ipc.NewReader(answer)
	if err != nil {
		return nil, err
	}
	s := &bareServer{schema: r.Schema()}
	s.info.Schema, s.info.Endpoint = flight.SerializeSchema(s.schema, memory.DefaultAllocator), []*flight.FlightEndpoint{{Ticket: bareTicket}}
	prepared, err := anypb.New(&pb.ActionCreatePreparedStatementResult{PreparedStatementHandle: bareTicket.Ticket})
	if err != nil {
		return nil, err
	}
	if s.prepared.Body, err = proto.Marshal(prepared); err != nil {
		return nil, err
	}
	if s.bound.AppMetadata, err = proto.Marshal(&pb.DoPutPreparedStatementResult{PreparedStatementHandle: bareTicket.Ticket}); err != nil {
		return nil, err
	}
	_, err = drain(r, func(batch arrow.RecordBatch) error {
		batch.Retain()
		s.batches = append(s.batches, batch)
		return nil
	})
	return s, err
}

func (s *bareServer) DoAction(_ *flight.Action, to flight.FlightService_DoActionServer) error {
	return to.Send(&s.prepared)
}

func (s *bareServer) DoPut(from flight.FlightService_DoPutServer) error {
	for {
		if _, err := from.Recv(); errors.Is(err, io.EOF) {
			return from.Send(&s.bound)
		} else if err != nil {
			return err
		}
	}
}

func (s *bareServer) GetFlightInfo(context.Context, *flight.FlightDescriptor) (*flight.FlightInfo, error) {
	return &s.info, nil
}

func (s *bareServer) DoGet(_ *flight.Ticket, to flight.FlightService_DoGetServer) error {
	w := flight.NewRecordWriter(to, ipc.WithSchema(s.schema))
	for _, batch := range s.batches {
		if err := w.Write(batch); err != nil {
			return err
		}
	}
	return w.Close()
}
