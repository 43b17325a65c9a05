package server_test

import (
	"bytes"
	"context"
	"net"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/server"
)

// serveInMemory has no socket, so that it can run on a test's own clock.
func serveInMemory(t *testing.T, db *freshet.DB, c server.Config) client {
	l := bufconn.Listen(64 << 10)
	c.Insecure = true
	return dial(t, serveOn(t, l, db, c), plain, grpc.WithStaticStreamWindowSize(64<<10),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
}

func TestAClientThatStopsReadingIsLetGo(t *testing.T) {
	for _, leaves := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			db := bulky(t, 8)
			c := serveInMemory(t, db, server.Config{MaxCalls: 1})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r := Must(c.DoGet(ctx, Must(c.Execute(ctx, "SELECT * FROM items")).Endpoint[0].Ticket))
			for range 2 { // a slow client is not an idle one
				time.Sleep(59 * time.Second)
				same(t, r.Next(), true)
			}
			synctest.Wait()
			same(t, db.Stats().ScanLatency.Count, 0)
			refused(t, errOf(c.Execute(ctx, "SELECT id FROM items")), codes.ResourceExhausted, "limit of 1 running")
			if leaves {
				cancel()
			} else {
				time.Sleep(time.Minute)
			}
			synctest.Wait()
			same(t, db.Stats().ScanLatency.Count, 1) // which it counts when it has let go of its snapshot
			same(t, Must(c.query(t.Context(), "SELECT count(*) FROM items")), "128")
			for r.Next() { // what was on its way
			}
			same(t, r.Err() != nil, true)
		})
	}
}

// modest fails if fn allocates a lot.
func modest(t *testing.T, mib uint64, fn func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > mib<<20 {
		t.Errorf("it allocated %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
	}
}

func TestSmallMessagesThatStandForMuch(t *testing.T) {
	db, ctx := shop(t, item{ID: 1}), t.Context()
	c := serve(t, db, server.Config{Write: true})
	const sql = "SELECT id FROM items WHERE id IN ?"
	refused(t, errOf(c.Prepare(ctx, sql+strings.Repeat(" ", 128<<10))), codes.ResourceExhausted, "128 KiB")
	many := Must(c.Prepare(ctx, "DELETE FROM items WHERE id = ?"+strings.Repeat(" ", 1000)))
	many.SetParameters(oneColumn(column.Numbers(arrow.PrimitiveTypes.Int64, make([]int64, 10_000))))
	refused(t, errOf(many.ExecuteUpdate(ctx)), codes.ResourceExhausted, "8 MiB unpacked")
	refused(t, errOf(c.prepared(ctx, sql, oneColumn(column.Numbers(arrow.PrimitiveTypes.Int64, make([]int64, 1<<17))))), codes.ResourceExhausted, "1 MiB")

	nulls := array.NewNull(1 << 30)
	offsets := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{0, 1 << 30}))
	list := array.NewListData(array.NewData(arrow.ListOf(arrow.Null), 1, []*memory.Buffer{nil, offsets}, []arrow.ArrayData{nulls.Data()}, 0, 0))
	for _, args := range []arrow.Array{nulls, list} {
		modest(t, 16, func() { refused(t, errOf(c.prepared(ctx, sql, oneColumn(args))), codes.ResourceExhausted, "1 MiB") })
	}

	ids := column.Numbers(arrow.PrimitiveTypes.Int64, make([]int64, 10_000))
	titles := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: ids.DataType(), ValueType: arrow.BinaryTypes.String}, ids, column.Repeat(strings.Repeat("x", 1<<20), 1))
	rows := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{Field("id"), {Name: "title", Type: titles.DataType()}}, nil), []arrow.Array{ids, titles}, 10_000)
	opts := into("new", create)
	opts.Options = map[string]string{"freshet.key": "id"}
	modest(t, 64, func() { refused(t, c.ingest(ctx, opts, rows), codes.InvalidArgument, "") })

	zeros := oneColumn(column.Numbers(arrow.PrimitiveTypes.Int64, make([]int64, 64<<20/8+1)))
	_, err := c.ExecuteIngestWithIPC(ctx, Must(array.NewRecordReader(zeros.Schema(), []arrow.RecordBatch{zeros})), opts, []ipc.Option{ipc.WithLZ4()})
	refused(t, err, codes.InvalidArgument, "more than 64 MiB")
	same(t, len(db.Tables()), 1)
}

func TestARequestIsMeasuredBeforeItIsDecoded(t *testing.T) {
	c, long := serve(t, twoRows(t), guarded), &flight.FlightDescriptor{Path: make([]string, 1<<20+1)}
	for token, code := range map[string]codes.Code{"": codes.Unauthenticated, "reads": codes.ResourceExhausted} {
		ctx := bearer(t.Context(), token)
		modest(t, 24, func() { refused(t, errOf(c.Client.Client.GetFlightInfo(ctx, long)), code, "") })
		modest(t, 24, func() {
			put := Must(c.Client.Client.DoPut(ctx))
			_ = put.Send(&flight.FlightData{FlightDescriptor: long}) // Recv has the cause
			refused(t, errOf(put.Recv()), code, "")
		})
	}
}

func TestOneColumnManyTimes(t *testing.T) {
	c := serve(t, shop(t, item{ID: 1, Code: make([]byte, 1<<20)}), server.Config{})
	modest(t, 16, func() {
		refused(t, errOf(c.query(t.Context(), "SELECT "+strings.Repeat("code, ", 100)+"id FROM items")), codes.ResourceExhausted, "has 100 MiB")
	})
}

func (c client) redeem(ctx context.Context, handle []byte) error {
	ticket := &flight.Ticket{Ticket: Must(flightsql.CreateStatementQueryTicket(handle))}
	return errOf(c.fetch(ctx, &flight.FlightInfo{Endpoint: []*flight.FlightEndpoint{{Ticket: ticket}}}, nil))
}

// eachDamage calls try with each byte of b changed, and expects no failure of the server's own.
func eachDamage(t *testing.T, b []byte, try func() error) {
	t.Helper()
	refusals := 0
	for at := range b {
		for _, flip := range []byte{0x02, 0x7f} {
			b[at] ^= flip
			modest(t, 16, func() {
				switch err := try(); status.Code(err) {
				case codes.InvalidArgument, codes.NotFound, codes.ResourceExhausted:
					refusals++
				case codes.OK:
				default:
					t.Errorf("byte %d ^ %#x: %v", at, flip, err)
				}
			})
			b[at] ^= flip
		}
	}
	if refusals == 0 && len(b) > 0 {
		t.Error("no damage was refused")
	}
}

func TestDamagedHandles(t *testing.T) {
	c := serve(t, twoRows(t), server.Config{})
	p := Must(c.Prepare(t.Context(), "SELECT v FROM t WHERE id IN ?"))
	p.SetParameters(fromJSON(`[{"a": ["1", "2"]}]`, arrow.Field{Name: "a", Type: arrow.ListOf(arrow.BinaryTypes.String)}))
	Must(p.Execute(t.Context()))
	handle := p.Handle()
	Check(t, c.redeem(t.Context(), handle))
	eachDamage(t, handle, func() error { return c.redeem(t.Context(), handle) })
}

type recorder []*flight.FlightData

func (r *recorder) Send(m *flight.FlightData) error {
	*r = append(*r, proto.CloneOf(m))
	return nil
}

func TestDamagedUploads(t *testing.T) {
	c := serve(t, twoRows(t), server.Config{Write: true})
	var messages recorder
	w := flight.NewRecordWriter(&messages, ipc.WithSchema(Spec.Schema))
	w.SetFlightDescriptor(describing((*pb.CommandStatementIngest)(into("t", upsert))))
	Check(t, w.Write(Batch(Rows{3: 30})))
	upload := func(messages ...*flight.FlightData) error {
		put := Must(c.Client.Client.DoPut(t.Context()))
		for _, m := range messages {
			_ = put.Send(m) // Recv has the cause
		}
		Check(t, put.CloseSend())
		return errOf(put.Recv())
	}
	Check(t, upload(messages...))
	for _, part := range [][]byte{messages[0].FlightDescriptor.Cmd, messages[0].DataHeader, messages[1].DataHeader} {
		eachDamage(t, part, func() error { return upload(messages...) })
	}
	short := &flight.FlightData{DataHeader: messages[1].DataHeader, DataBody: bytes.Clone(messages[1].DataBody[:8])}
	for _, wrong := range [][]*flight.FlightData{
		nil, {{}}, {messages[1]}, {{FlightDescriptor: messages[0].FlightDescriptor}}, {messages[0], messages[0]}, {messages[0], short},
	} {
		refused(t, upload(wrong...), codes.InvalidArgument, "")
	}
}
