package server_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/freshet-db/freshet"
	. "github.com/freshet-db/freshet/internal/testing/dbtest"
	"github.com/freshet-db/freshet/server"
	"github.com/freshet-db/freshet/store"
)

func TestIngestModes(t *testing.T) {
	db, ctx := twoRows(t), t.Context()
	c := serve(t, db, server.Config{Write: true})
	Check(t, c.ingest(ctx, into("t", upsert), Batch(Rows{2: 0, 3: 30}), Batch(Rows{2: 21})))
	WantRows(t, db, "t", Rows{1: 10, 2: 21, 3: 30})
	refused(t, c.ingest(ctx, into("t", create), Batch(Rows{4: 40})), codes.AlreadyExists, "mode append")
	Check(t, c.ingest(ctx, into("t", replace), Batch(Rows{4: 40})))
	WantRows(t, db, "t", Rows{4: 40})

	opts := into("u", create)
	refused(t, c.ingest(ctx, opts, Batch(Rows{1: 1})), codes.InvalidArgument, "freshet.key")
	opts.Options = map[string]string{"freshet.key": "id", "freshet.order_by": "v"}
	Check(t, c.ingest(ctx, opts, Batch(Rows{1: 5}), Batch(Rows{1: 4})))
	WantRows(t, db, "u", Rows{1: 5})
	refused(t, c.ingest(ctx, &flightsql.ExecuteIngestOpts{Table: "t", Temporary: true, TableDefinitionOptions: opts.TableDefinitionOptions}, Batch(nil)), codes.InvalidArgument, "temporary")
}

func TestABadRowUndoesItsIngest(t *testing.T) {
	db := twoRows(t)
	id := arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}
	good, bad := fromJSON(`[{"id": 5}, {"id": 6}]`, id), fromJSON(`[{"id": 7}, {"id": null}]`, id)
	c := serve(t, db, server.Config{Write: true})
	refused(t, c.ingest(t.Context(), into("t", replace), good, bad), codes.InvalidArgument, `row 3, column "id"`)
	WantRows(t, db, "t", Rows{1: 10, 2: 20})
}

func TestWideNumbersFitNarrowColumns(t *testing.T) {
	db, ctx := shop(t), t.Context()
	Check(t, Must(db.Table("items")).Alter(ctx, freshet.AddColumn(arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int8})))
	c := serve(t, db, server.Config{Write: true})
	put := func(values string) error {
		return c.ingest(ctx, into("items", upsert), fromJSON(`[{"id": 0, "title": "", "price": 0, "vec": [0, 0]}, {"id": 1, "title": "", "price": 0, `+values+`}]`,
			Field("id"), Field("n"), Field("price"), arrow.Field{Name: "title", Type: arrow.BinaryTypes.String},
			arrow.Field{Name: "vec", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64)}))
	}
	Check(t, put(`"n": 127, "vec": [0.1, 2]`))
	refused(t, put(`"n": 128, "vec": [0, 0]`), codes.InvalidArgument, `row 1, column "n"`)
	refused(t, put(`"vec": [0, 0, 0]`), codes.InvalidArgument, `row 1, column "vec"`)
	same(t, Must(c.query(ctx, "SELECT n, vec FROM items WHERE id = 1")), "127 [0.1,2]")
}

func describing(command proto.Message) *flight.FlightDescriptor {
	return &flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: Must(proto.Marshal(Must(anypb.New(command))))}
}

func TestAnIngestThatBreaksOffWritesNothing(t *testing.T) {
	for _, leaves := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			db := twoRows(t)
			c := serveInMemory(t, db, server.Config{Write: true, MaxCalls: 1})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			put := Must(c.Client.Client.DoPut(ctx))
			w := flight.NewRecordWriter(put, ipc.WithSchema(Spec.Schema))
			w.SetFlightDescriptor(describing((*pb.CommandStatementIngest)(into("t", replace))))
			Check(t, w.Write(Batch(Rows{3: 30})))
			if synctest.Wait(); leaves {
				cancel()
			} else {
				refused(t, errOf(put.Recv()), codes.DeadlineExceeded, "for 1m0s")
			}
			synctest.Wait()
			same(t, Must(c.query(t.Context(), "SELECT * FROM t")), "1 10; 2 20")
		})
	}
}

func TestWritesAreDurableThoughTheDatabaseBuffers(t *testing.T) {
	st := store.NewMemory()
	db := Open(t, st, freshet.WithBufferedWrites(time.Hour))
	Put(t, db, "t", Rows{1: 10})
	c := serve(t, db, server.Config{Write: true})
	Check(t, c.ingest(t.Context(), into("t", upsert), Batch(Rows{2: 20})))
	WantRows(t, Open(t, st, ReadOnly), "t", Rows{1: 10, 2: 20})
	same(t, Must(c.ExecuteUpdate(t.Context(), "DELETE FROM t WHERE id = 1")), 1)
	WantRows(t, Open(t, st, ReadOnly), "t", Rows{2: 20})
}

func TestDeleteOfManyRowsOfArgumentsIsAtomic(t *testing.T) {
	db, ctx := twoRows(t), t.Context()
	p := Must(serve(t, db, server.Config{Write: true}).Prepare(ctx, "DELETE FROM t WHERE id = ?"))
	text := arrow.Field{Name: "a", Type: arrow.BinaryTypes.String}
	p.SetParameters(fromJSON(`[{"a": "1"}, {"a": "two"}]`, text))
	refused(t, errOf(p.ExecuteUpdate(ctx)), codes.InvalidArgument, "not a number")
	p.SetParameters(fromJSON(`[{"a": "1"}, {"a": "2"}, {"a": "3"}]`, text))
	same(t, Must(p.ExecuteUpdate(ctx)), 2)
	WantRows(t, db, "t", Rows{})
}

func TestActions(t *testing.T) {
	db, ctx := twoRows(t), t.Context()
	c := serve(t, db, server.Config{Write: true})
	Check(t, c.act(ctx, "flush", ""))
	same(t, db.Stats().Tables[0].MemtableRows, 0)
	Put(t, db, "t", Rows{1: 11})
	Check(t, c.act(ctx, "compact", ""))
	same(t, db.Stats().Compactions, 1)
	Check(t, c.act(ctx, "alter", `{"table": "t", "changes": [{"add": "w=int32"}, {"default": "w=7"}]}`))
	for body, phrase := range map[string]string{
		`{"table": "t", "changes": [{"drop": "w"}, {"drop": "id"}]}`: "key",
		`{"table": "t", "changes": [{"drop": "w", "add": "x=int"}]}`: "one flag",
		`{"table": "t", "changes": [{"add": "x=colour"}]}`:           "colour",
		`{"table": "t"}`: "changes",
		`[`:              "JSON",
	} {
		refused(t, c.act(ctx, "alter", body), codes.InvalidArgument, phrase)
	}
	same(t, Must(c.query(ctx, "SELECT * FROM t")), "2 20 7; 1 11 7")
}
