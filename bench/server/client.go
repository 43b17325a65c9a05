//go:build linux

package main

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/freshet-db/freshet/internal/types/govalue"
)

const token = "dummy"

func withToken(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

// A client is arrow-go's, on a connection of its own, with one query prepared.
type client struct {
	*flightsql.Client
	query
	prepared *flightsql.PreparedStatement
	bound    []arrow.RecordBatch // the arguments, as they are sent
}

// connect takes large messages for the sake of the bare server, which may send the scan's own batches.
func connect(ctx context.Context, address string, q query) (_ *client, err error) {
	c := &client{query: q}
	field := arrow.Field{Name: "$1", Type: q.argType}
	for _, arg := range q.args {
		values, err := govalue.Array(field, arg)
		if err != nil {
			return nil, err
		}
		c.bound = append(c.bound, array.NewRecordBatch(arrow.NewSchema([]arrow.Field{field}, nil), []arrow.Array{values}, 1))
	}
	c.Client, err = flightsql.NewClient("passthrough:///"+address, nil, nil,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
	if err != nil {
		return nil, err
	}
	if c.prepared, err = c.Prepare(ctx, q.sql); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// open runs the query with its i-th argument, counting round and round.
func (c *client) open(ctx context.Context, i int) (*flight.Reader, error) {
	if len(c.bound) > 0 {
		c.prepared.SetParameters(c.bound[i%len(c.bound)])
	}
	info, err := c.prepared.Execute(ctx)
	if err != nil {
		return nil, err
	}
	return c.DoGet(ctx, info.Endpoint[0].Ticket)
}

// read is open, and then hands each batch to visit. It fails unless the right number of rows comes.
func (c *client) read(ctx context.Context, i int, visit func(arrow.RecordBatch) error) error {
	r, err := c.open(ctx, i)
	if err != nil {
		return err
	}
	return c.wantRows(drain(r, visit))
}

// drain releases r, and returns its number of rows.
func drain(r array.RecordReader, visit func(arrow.RecordBatch) error) (rows int, err error) {
	defer r.Release()
	for err == nil && r.Next() {
		rows += int(r.RecordBatch().NumRows())
		err = visit(r.RecordBatch())
	}
	return rows, errors.Join(err, r.Err())
}
