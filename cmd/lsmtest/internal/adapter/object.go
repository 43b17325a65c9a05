package adapter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

type args = process.Args

// An object is what a request is addressed to: the engine, or a view, follower,
// deposed writer or piece of held work that it has made. The kit's interfaces
// see to it that each gets only its own calls.
type object struct {
	process *process.Process
	name    string        // empty for the engine
	made    *atomic.Int64 // counts the engine's objects, to name them
}

func (o object) call(ctx context.Context, call string, a args, accept func(json.RawMessage) error) error {
	if o.name != "" {
		a["on"] = o.name
	}
	return o.process.Call(ctx, call, a, accept)
}

// do makes a call whose result does not matter.
func (o object) do(ctx context.Context, call string, a args) error {
	return o.call(ctx, call, a, func(json.RawMessage) error { return nil })
}

// ask makes a call whose result is a T, or null for the zero T.
func ask[T any](ctx context.Context, o object, call string, a args) (result T, err error) {
	err = o.call(ctx, call, a, func(text json.RawMessage) error { return process.Decode(text, &result) })
	return result, err
}

// demand is ask where null, which a forgotten return gives, could pass for an answer.
func demand[T any](ctx context.Context, o object, call string, a args) (result T, err error) {
	err = o.call(ctx, call, a, func(text json.RawMessage) error {
		if string(text) == "null" {
			return errors.New("unexpected null")
		}
		return process.Decode(text, &result)
	})
	return result, err
}

// create makes a call whose outcome is a new object.
func (o object) create(ctx context.Context, call string, a args) (object, error) {
	child := object{o.process, fmt.Sprint(call, "-", o.made.Add(1)), o.made}
	a["as"] = child.name
	return child, o.do(ctx, call, a)
}

func (o object) Write(ctx context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	result, err := ask[protocol.Result](ctx, o, "write", args{
		"ops": protocol.Each(b.Ops, protocol.OpOf), "advances": protocol.Each(b.Advances, protocol.AdvanceOf),
	})
	return lsmtest.Result(result), err
}

func (o object) Get(ctx context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	row, err := ask[protocol.Row](ctx, o, "get", args{"table": table, "key": protocol.RowOf(key)})
	return row.Kit(), err
}

func (o object) Count(ctx context.Context, q lsmtest.Query) (int, error) {
	return demand[int](ctx, o, "count", args{"table": q.Table, "where": protocol.FilterOf(q.Where)})
}

func (o object) Offsets(ctx context.Context) (map[string]int64, error) {
	spelt, err := ask[map[string]protocol.Int](ctx, o, "offsets", args{})
	offsets := make(map[string]int64, len(spelt))
	for source, offset := range spelt {
		offsets[source] = int64(offset)
	}
	return offsets, err
}

func (o object) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	return o.hits(ctx, "search", args{
		"table": q.Table, "column": q.Column, "vector": protocol.Value{V: q.Vector}, "metric": protocol.MetricOf(q.Metric),
		"k": q.K, "where": protocol.FilterOf(q.Where), "select": q.Select,
	})
}

func (o object) SearchText(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	return o.hits(ctx, "search_text", args{
		"table": q.Table, "column": q.Column, "text": q.Text,
		"k": q.K, "where": protocol.FilterOf(q.Where), "select": q.Select,
	})
}

func (o object) hits(ctx context.Context, call string, a args) (hits []lsmtest.Hit, err error) {
	err = o.call(ctx, call, a, func(text json.RawMessage) error {
		var spelt []protocol.Hit
		err := process.Decode(text, &spelt)
		hits = make([]lsmtest.Hit, len(spelt))
		for i := 0; i < len(spelt) && err == nil; i++ {
			hits[i], err = spelt[i].Kit()
		}
		return err
	})
	return hits, err
}

func (o object) Snapshot(ctx context.Context) (lsmtest.View, error) {
	return o.create(ctx, "snapshot", args{})
}

func (o object) CatchUp(ctx context.Context) error { return o.do(ctx, "catch_up", args{}) }

func (o object) release(ctx context.Context) error { return o.do(ctx, "release", args{}) }

func (o object) Close() error { return o.do(context.Background(), "close", args{}) }
