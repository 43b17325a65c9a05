package server_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/server"
	"github.com/freshet-db/freshet/store"
)

var plain = grpc.WithTransportCredentials(insecure.NewCredentials())

func loopback() net.Listener { return Must(net.Listen("tcp", "127.0.0.1:0")) }

func serveOn(t testing.TB, l net.Listener, db *freshet.DB, c server.Config, opts ...grpc.ServerOption) (address string) {
	g := grpc.NewServer(append(opts, server.Options()...)...)
	Check(t, server.Register(g, db, c))
	go g.Serve(l) //nolint:errcheck // it ends with Stop
	t.Cleanup(g.Stop)
	return l.Addr().String()
}

type client struct {
	*flightsql.Client
	conn *grpc.ClientConn
}

func dial(t testing.TB, address string, opts ...grpc.DialOption) client {
	conn := Must(grpc.NewClient("passthrough:///"+address, opts...))
	t.Cleanup(func() { conn.Close() })
	return client{&flightsql.Client{Client: flight.NewClientFromConn(conn, nil), Alloc: memory.DefaultAllocator}, conn}
}

func serve(t testing.TB, db *freshet.DB, c server.Config) client {
	return dial(t, serveOn(t, loopback(), db, c), plain)
}

// twoRows has the table t.
func twoRows(t testing.TB) *freshet.DB {
	db := Open(t, store.NewMemory())
	Put(t, db, "t", Rows{1: 10, 2: 20})
	return db
}

func with(ctx context.Context, header, value string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, header, value)
}

func bearer(ctx context.Context, token string) context.Context {
	return with(ctx, "authorization", "Bearer "+token)
}

// fetch spells the rows of a result, as "1 10; 2 20".
func (c client) fetch(ctx context.Context, info *flight.FlightInfo, err error) (string, error) {
	if err != nil {
		return "", err
	}
	r, err := c.DoGet(ctx, info.Endpoint[0].Ticket)
	if err != nil {
		return "", err
	}
	defer r.Release()
	var rows []string
	for r.Next() {
		for row := range int(r.RecordBatch().NumRows()) {
			var values []string
			for _, column := range r.RecordBatch().Columns() {
				values = append(values, column.ValueStr(row))
			}
			rows = append(rows, strings.Join(values, " "))
		}
	}
	return strings.Join(rows, "; "), r.Err()
}

func (c client) query(ctx context.Context, sql string) (string, error) {
	info, err := c.Execute(ctx, sql)
	return c.fetch(ctx, info, err)
}

func (c client) prepared(ctx context.Context, sql string, args arrow.RecordBatch) (string, error) {
	p, err := c.Prepare(ctx, sql)
	if err != nil {
		return "", err
	}
	p.SetParameters(args)
	info, err := p.Execute(ctx)
	return c.fetch(ctx, info, err)
}

func (c client) act(ctx context.Context, name, body string) error {
	return flight.ReadUntilEOF(Must(c.Client.Client.DoAction(ctx, &flight.Action{Type: name, Body: []byte(body)})))
}

const (
	create  = flightsql.TableDefinitionOptionsTableExistsOptionFail
	upsert  = flightsql.TableDefinitionOptionsTableExistsOptionAppend
	replace = flightsql.TableDefinitionOptionsTableExistsOptionReplace
)

func into(table string, ifExists flightsql.TableDefinitionOptionsTableExistsOption) *flightsql.ExecuteIngestOpts {
	mode := &flightsql.TableDefinitionOptions{IfExists: ifExists, IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate}
	return &flightsql.ExecuteIngestOpts{Table: table, TableDefinitionOptions: mode}
}

func (c client) ingest(ctx context.Context, opts *flightsql.ExecuteIngestOpts, batches ...arrow.RecordBatch) error {
	_, err := c.ExecuteIngest(ctx, Must(array.NewRecordReader(batches[0].Schema(), batches)), opts)
	return err
}

func fromJSON(text string, fields ...arrow.Field) arrow.RecordBatch {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(text))
	return Must(batch, err)
}

func oneColumn(a arrow.Array) arrow.RecordBatch {
	return array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "id", Type: a.DataType(), Nullable: true}}, nil), []arrow.Array{a}, int64(a.Len()))
}

func same[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func refused(t testing.TB, err error, code codes.Code, phrase string) {
	t.Helper()
	if status.Code(err) != code || err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got the error %v, want %v with %q", err, code, phrase)
	}
}

func errOf[T any](_ T, err error) error { return err }
