// Package server lets other languages read and write a database over Arrow Flight SQL, with their stock drivers.
//
//	g := grpc.NewServer(server.Options()...)
//	err := server.Register(g, db, server.Config{})
//	err = g.Serve(listener)
//
// It only carries calls: statements go to [freshet.DB.Query] and [freshet.Batch.Exec], and ingests to a
// [freshet.Bulk]. It keeps nothing between calls, so any server of a database can take any ticket or
// prepared statement. The manual is docs/server.md.
package server

import (
	"cmp"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
)

// maxMessageBytes bounds one batch of an ingest, packed or unpacked.
const maxMessageBytes = 64 << 20

// Options returns those for a gRPC server that is to have the service. They raise its limit on a message
// from 4 MiB to 64, and keep a connection that says nothing from holding up its stop for two minutes.
func Options() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.MaxRecvMsgSize(maxMessageBytes), grpc.ConnectionTimeout(10 * time.Second)}
}

// Config says who may do what. The zero Config lets the programs of this machine read.
type Config struct {
	// Write allows ingests, DELETE and the actions. The database must be open as the writer.
	Write bool
	// Token gives all that the server allows, and ReadToken only reads. If either is set, every call needs one.
	Token, ReadToken string
	// Insecure admits clients from other machines without TLS, or without a token if none is set.
	Insecure bool
	// MaxCalls is how many queries and other calls may run at once. More are refused. Zero means 256.
	MaxCalls int
	// IdleTimeout ends a call whose client has neither taken nor sent a message for this long. Zero means a minute.
	IdleTimeout time.Duration
}

// Validate returns the error that [Register] would, without a database.
func (c Config) Validate() error {
	switch {
	case c.MaxCalls < 0 || c.IdleTimeout < 0:
		return errs.Invalid("the server's limits cannot be negative")
	case c.Token != "" && c.Token == c.ReadToken:
		return errs.Invalid("the read-only token is the same as the other")
	case c.Write && c.Token == "" && c.ReadToken != "":
		return errs.Invalid("writes are on, but the only token is read-only")
	}
	return cmp.Or(checkToken(c.Token), checkToken(c.ReadToken))
}

// Register adds the Flight service of a database to a gRPC server, which is yet to serve. Stop that
// before closing the database.
func Register(r grpc.ServiceRegistrar, db *freshet.DB, c Config) error {
	if r == nil || db == nil {
		return errs.Invalid("the gRPC server or the database is nil")
	}
	c.MaxCalls, c.IdleTimeout = cmp.Or(c.MaxCalls, 256), cmp.Or(c.IdleTimeout, time.Minute)
	sql := &commands{db: db, ingests: semaphore.NewWeighted(maxIngests)}
	if err := cmp.Or(c.Validate(), sql.registerInfo(c)); err != nil {
		return err
	}
	g := &guard{Config: c, calls: semaphore.NewWeighted(int64(c.MaxCalls))}
	r.RegisterService(g.around(pb.FlightService_ServiceDesc), &service{flightsql.NewFlightServer(sql), sql})
	return nil
}

// commands answers those of Flight SQL.
type commands struct {
	flightsql.BaseServer
	db      *freshet.DB
	ingests *semaphore.Weighted
	info    []uint32 // what is registered with BaseServer
}

// service is arrow-go's, which finds the command in each call, but for those that it serves badly.
type service struct {
	flight.FlightServer
	sql *commands
}

// DoGet sends the rows of a statement itself. arrow-go would read a batch ahead, in another goroutine.
func (s *service) DoGet(t *flight.Ticket, to flight.FlightService_DoGetServer) error {
	if q, err := flightsql.GetStatementQueryTicket(t); err == nil {
		return s.sql.sendRows(to.Context(), q.GetStatementHandle(), to)
	}
	return s.FlightServer.DoGet(t, to)
}

// DoPut leaves out arrow-go, which trusts what it reads, and acknowledges an ingest before it reports that it failed.
func (s *service) DoPut(from flight.FlightService_DoPutServer) error {
	result, err := s.sql.put(from.Context(), from.Recv)
	if err != nil {
		return err
	}
	return from.Send(result)
}

func (s *service) DoAction(a *flight.Action, to flight.FlightService_DoActionServer) error {
	if own, err := s.sql.act(to.Context(), a); own {
		return err
	}
	return s.FlightServer.DoAction(a, to)
}

func (*service) ListActions(_ *flight.Empty, to flight.FlightService_ListActionsServer) error {
	return listActions(to.Send)
}

// Handshake serves the drivers that have a field for a password and none for a token.
func (*service) Handshake(with flight.FlightService_HandshakeServer) error {
	return with.SendHeader(asBearer(with.Context()))
}
