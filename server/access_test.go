package server_test

import (
	"context"
	"crypto/x509"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/server"
)

var guarded = server.Config{Write: true, Token: "writes", ReadToken: "reads"}

func TestEveryCallNeedsAToken(t *testing.T) {
	c, desc := serve(t, twoRows(t), guarded), pb.FlightService_ServiceDesc
	var methods []string
	for _, m := range desc.Methods {
		methods = append(methods, m.MethodName)
	}
	for _, s := range desc.Streams {
		methods = append(methods, s.StreamName)
	}
	for _, header := range []string{"", "Bearer", "Bearer ", "Bearer write", "Bearer writess", "writes", "Basic d3JpdGVzOg==", "Basic !"} {
		for _, method := range methods {
			ctx := with(t.Context(), "authorization", header)
			s := Must(c.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+desc.ServiceName+"/"+method))
			Check(t, s.SendMsg(&flight.Empty{}))
			refused(t, s.RecvMsg(&flight.Empty{}), codes.Unauthenticated, "missing or wrong")
		}
	}
	info := Must(c.Execute(bearer(t.Context(), "writes"), "SELECT id FROM t"))
	refused(t, errOf(c.fetch(t.Context(), info, nil)), codes.Unauthenticated, "")
	same(t, Must(c.fetch(bearer(t.Context(), "reads"), info, nil)), "1; 2")

	ctx := Must(c.Client.Client.AuthenticateBasicToken(t.Context(), "anyone", "reads"))
	same(t, Must(c.query(ctx, "SELECT id FROM t")), "1; 2")
	refused(t, c.act(ctx, "flush", ""), codes.PermissionDenied, "read-only")
}

func TestWhoMayNotWrite(t *testing.T) {
	const sql = "DELETE FROM t WHERE true"
	db := twoRows(t)
	Check(t, db.CreateTag(t.Context(), "then"))
	for reason, caller := range map[string]struct {
		server.Config
		ctx context.Context
	}{
		"writes are off":     {server.Config{Token: "writes"}, bearer(t.Context(), "writes")},
		"token is read-only": {guarded, bearer(t.Context(), "reads")},
		"freshet-at":         {server.Config{Write: true}, with(t.Context(), "freshet-at", "then")},
	} {
		c, ctx := serve(t, db, caller.Config), caller.ctx
		for _, err := range []error{
			errOf(c.Execute(ctx, sql)), errOf(c.ExecuteUpdate(ctx, sql)),
			errOf(Must(c.Prepare(ctx, sql)).Execute(ctx)), errOf(Must(c.Prepare(ctx, sql)).ExecuteUpdate(ctx)),
			c.ingest(ctx, into("t", replace), Batch(Rows{3: 30})),
			c.act(ctx, "flush", ""), c.act(ctx, "compact", ""), c.act(ctx, "alter", `{"table": "t", "changes": [{"drop": "v"}]}`),
		} {
			refused(t, err, codes.PermissionDenied, reason)
		}
		same(t, Must(c.query(ctx, "SELECT * FROM t")), "1 10; 2 20")
	}
}

func TestATicketNeverWrites(t *testing.T) {
	db := twoRows(t)
	c := serve(t, db, server.Config{Write: true})
	refused(t, c.redeem(t.Context(), Must(c.Prepare(t.Context(), "DELETE FROM t WHERE true")).Handle()), codes.InvalidArgument, "only reads")
	WantRows(t, db, "t", Rows{1: 10, 2: 20})
}

// elsewhere makes the connections of a loopback listener claim an address that is reserved for examples.
type elsewhere struct{ net.Listener }

func (l elsewhere) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return farConn{conn}, err
}

type farConn struct{ net.Conn }

func (farConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func TestOtherMachinesNeedTLSAndAToken(t *testing.T) {
	lender := httptest.NewTLSServer(nil) // of a certificate
	lender.Close()
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	for _, c := range []struct {
		server.Config
		tls, admitted bool
	}{
		{server.Config{}, false, false},
		{server.Config{}, true, false},
		{guarded, false, false},
		{guarded, true, true},
		{server.Config{Insecure: true}, false, true},
	} {
		var opts []grpc.ServerOption
		transport := plain
		if c.tls {
			opts = append(opts, grpc.Creds(credentials.NewServerTLSFromCert(&lender.TLS.Certificates[0])))
			transport = grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, ""))
		}
		_, err := dial(t, serveOn(t, elsewhere{loopback()}, twoRows(t), c.Config, opts...), transport).query(bearer(t.Context(), "reads"), "SELECT id FROM t")
		if c.admitted {
			Check(t, err)
		} else {
			refused(t, err, codes.PermissionDenied, "only with TLS and a token")
		}
	}
}

func TestBadConfigs(t *testing.T) {
	for _, c := range []server.Config{{Token: "a", ReadToken: "a"}, {Write: true, ReadToken: "a"}, {Token: "a\n"}, {ReadToken: "é"}, {MaxCalls: -1}} {
		WantError(t, server.Register(grpc.NewServer(), twoRows(t), c), freshet.ErrInvalid)
	}
}
