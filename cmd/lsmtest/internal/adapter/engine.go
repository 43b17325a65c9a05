package adapter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

// An engine has every method that the kit knows, and tells it which of them the
// program answers.
type engine struct {
	object
	hello protocol.Hello
	dir   string
}

func (e *engine) Capabilities() []lsmtest.Capability { return e.hello.Capabilities }

func (e *engine) Lacks(c lsmtest.Capability) bool { return !slices.Contains(e.hello.Capabilities, c) }

// defaultFloor is the recall that the protocol asks of an adapter that names none.
const defaultFloor = 0.8

func (e *engine) RecallFloor() float64 {
	switch {
	case e.hello.RecallFloor != nil:
		return *e.hello.RecallFloor
	case e.Lacks(lsmtest.ExactSearch):
		return defaultFloor
	}
	return -1 // no Approximator, so it is held to the nearest rows at any size
}

func (e *engine) Retention() time.Duration { return time.Duration(e.hello.Retention) }

func (e *engine) Close() error { return errors.Join(e.object.Close(), os.RemoveAll(e.dir)) }

// insist is for the methods that cannot return an error. One ends the process
// instead, so that the next call and [Adapter.Close] report it.
func (e *engine) insist(call string, err error) {
	if err != nil {
		e.process.Abort(fmt.Sprintf("answered %s, which must not fail, with an error: %v", call, err))
	}
}

func query[T any](e *engine, call string) T {
	result, err := demand[T](context.Background(), e.object, call, args{})
	e.insist(call, err)
	return result
}

func (e *engine) GraphSearches() int { return query[int](e, "graph_searches") }

func (e *engine) Inject(f lsmtest.Fault) (disarm func() (struck bool)) {
	err := e.do(context.Background(), "inject", args{"at": f.At, "crash": f.Crash})
	e.insist("inject", err)
	return func() bool { return query[bool](e, "disarm") }
}

// inspected is an engine whose program tells its layouts.
type inspected struct{ *engine }

func (e inspected) Layout() string { return query[string](e.engine, "layout") }

func (e *engine) WaitForIndexes(ctx context.Context) error {
	return e.do(ctx, "wait_for_indexes", args{})
}
func (e *engine) Flush(ctx context.Context) error        { return e.do(ctx, "flush", args{}) }
func (e *engine) Compact(ctx context.Context) error      { return e.do(ctx, "compact", args{}) }
func (e *engine) GC(ctx context.Context) error           { return e.do(ctx, "gc", args{}) }
func (e *engine) Reopen(ctx context.Context) error       { return e.do(ctx, "reopen", args{}) }
func (e *engine) Crash(ctx context.Context) error        { return e.do(ctx, "crash", args{}) }
func (e *engine) BufferWrites(ctx context.Context) error { return e.do(ctx, "buffer_writes", args{}) }
func (e *engine) SyncWrites(ctx context.Context) error   { return e.do(ctx, "sync_writes", args{}) }

func (e *engine) PassTime(ctx context.Context, d time.Duration) error {
	return e.do(ctx, "pass_time", args{"ns": protocol.Int(d)})
}

func (e *engine) Freeze(ctx context.Context) (lsmtest.Release, error) {
	return e.hold(ctx, "freeze", args{})
}

func (e *engine) CompactSpan(ctx context.Context, s lsmtest.Span) (lsmtest.Release, error) {
	return e.hold(ctx, "compact_span", args{"table": s.Table, "count": s.Count, "skip": s.Skip})
}

func (e *engine) hold(ctx context.Context, call string, a args) (lsmtest.Release, error) {
	held, err := e.create(ctx, call, a)
	if err != nil {
		return nil, err
	}
	return held.release, nil
}

func (e *engine) Tag(ctx context.Context, name string) error {
	return e.do(ctx, "tag", args{"name": name})
}

func (e *engine) DeleteTag(ctx context.Context, name string) error {
	return e.do(ctx, "delete_tag", args{"name": name})
}

func (e *engine) At(ctx context.Context, name string) (lsmtest.View, error) {
	return e.create(ctx, "at", args{"name": name})
}

func (e *engine) LatestVersion(ctx context.Context) (string, error) {
	return demand[string](ctx, e.object, "latest_version", args{})
}

func (e *engine) AtVersion(ctx context.Context, name string) (lsmtest.View, error) {
	return e.create(ctx, "at_version", args{"name": name})
}

func (e *engine) RowIDs(ctx context.Context, table string) (map[uint64]lsmtest.Row, error) {
	spelt, err := ask[map[uint64]protocol.Row](ctx, e.object, "row_ids", args{"table": table})
	rows := make(map[uint64]lsmtest.Row, len(spelt))
	for id, row := range spelt {
		rows[id] = row.Kit()
	}
	return rows, err
}

func (e *engine) Take(ctx context.Context, table string, ids []uint64) ([]lsmtest.Row, error) {
	spelt := protocol.Each(ids, func(id uint64) string { return strconv.FormatUint(id, 10) })
	rows, err := ask[[]protocol.Row](ctx, e.object, "take", args{"table": table, "ids": spelt})
	return protocol.Each(rows, protocol.Row.Kit), err
}

func (e *engine) ResetOffset(ctx context.Context, source string) error {
	return e.do(ctx, "reset_offset", args{"source": source})
}

func (e *engine) Alter(ctx context.Context, a lsmtest.Alteration) error {
	spelt := args{"table": a.Table, "kind": a.Kind}
	if a.Kind == lsmtest.AddIndex || a.Kind == lsmtest.DropIndex {
		spelt["index"] = protocol.IndexOf(a.Index)
	} else {
		spelt["column"] = protocol.Column(a.Column)
	}
	if a.Kind == lsmtest.RenameColumn {
		spelt["new_name"] = a.NewName
	}
	return e.do(ctx, "alter", spelt)
}

func (e *engine) Describe(ctx context.Context, table string) (lsmtest.Table, error) {
	t, err := demand[protocol.Table](ctx, e.object, "describe", args{"table": table})
	return t.Kit(), err
}

func (e *engine) Changes(ctx context.Context, table, cursor string) (ops []lsmtest.Op, next string, err error) {
	var feed struct {
		Ops    []protocol.Op `json:"ops"`
		Cursor *string       `json:"cursor"`
	}
	err = e.call(ctx, "changes", args{"table": table, "cursor": cursor}, func(text json.RawMessage) error {
		err := process.Decode(text, &feed)
		if err == nil && feed.Cursor == nil {
			return errors.New(`it has no "cursor"`)
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	for _, op := range feed.Ops {
		ops = append(ops, lsmtest.Op{Kind: op.Kind, Table: table, Rows: protocol.Each(op.Rows, protocol.Row.Kit)})
	}
	return ops, *feed.Cursor, nil
}

func (e *engine) Fork(ctx context.Context, name string) error {
	return e.do(ctx, "fork", args{"name": name})
}

func (e *engine) Switch(ctx context.Context, name string) error {
	return e.do(ctx, "switch", args{"name": name})
}

func (e *engine) Merge(ctx context.Context, name string, prefer lsmtest.Side) error {
	return e.do(ctx, "merge", args{"name": name, "prefer": prefer})
}

func (e *engine) DeleteBranch(ctx context.Context, name string) error {
	return e.do(ctx, "delete_branch", args{"name": name})
}

func (e *engine) Takeover(ctx context.Context) (lsmtest.Deposed, error) {
	return e.create(ctx, "takeover", args{})
}

func (e *engine) HoldTakeover(ctx context.Context, n int) (lsmtest.Deposed, lsmtest.Release, error) {
	old, err := e.create(ctx, "hold_takeover", args{"at": n})
	return old, old.release, err
}

func (e *engine) Follow(ctx context.Context) (lsmtest.Follower, error) {
	return e.create(ctx, "follow", args{})
}
