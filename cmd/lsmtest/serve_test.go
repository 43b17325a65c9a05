package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

// A request has the members of every call.
type request struct {
	ID                int
	Call, On, As      string
	Protocol          int
	Tables            []protocol.Table
	Seed              uint64 `json:",string"`
	Dir               string
	Ops               []protocol.Op
	Advances          []protocol.Advance
	Table, Name, Text string
	Column            json.RawMessage // a name, or in an alteration a definition
	TextColumn        string          `json:"text_column"`
	VectorColumn      string          `json:"vector_column"`
	Key               protocol.Row
	Where             *protocol.Filter
	Select            *lsmtest.Projection
	Order             []protocol.Order
	By                []string
	Measures          []protocol.Measure
	Limit, K          int
	Vector            protocol.Value
	Metric            lsmtest.Metric
	Count, Skip, At   int
	Crash             bool
	IDs               []string
	Source, Cursor    string
	Kind              lsmtest.AlterKind
	Index             protocol.Index
	NewName           string `json:"new_name"`
	Prefer            lsmtest.Side
	NS                protocol.Int
}

// A server is the adapter's side of the protocol, for an engine in Go.
type server struct {
	hello   protocol.Hello
	factory lsmtest.Factory
	objects sync.Map
	disarm  func() bool
}

func (s *server) reply(r request) []byte {
	result, err := s.answer(context.Background(), r)
	reply := map[string]any{"id": r.ID, "result": result}
	if err != nil {
		reply = map[string]any{"id": r.ID, "error": err.Error()}
	}
	for kind, target := range protocol.Kinds {
		if errors.Is(err, target) {
			reply["kind"] = kind
		}
	}
	return must(json.Marshal(reply))
}

func kitFilter(f *protocol.Filter) *lsmtest.Filter {
	if f == nil {
		return nil
	}
	values := protocol.Each(f.Values, func(v protocol.Value) any { return v.V })
	return &lsmtest.Filter{Op: f.Op, Column: f.Column, Values: values, Operands: protocol.Each(f.Operands, kitFilter)}
}

func (r request) batch() (b lsmtest.Batch) {
	for _, op := range r.Ops {
		rows := protocol.Each(op.Rows, protocol.Row.Kit)
		b.Ops = append(b.Ops, lsmtest.Op{Kind: op.Kind, Table: op.Table, Rows: rows, Where: kitFilter(op.Where), Padding: op.Padding})
	}
	for _, a := range r.Advances {
		b.Advances = append(b.Advances, lsmtest.Advance{Source: a.Source, From: int64(a.From), To: int64(a.To)})
	}
	return b
}

func spellRows(rows []lsmtest.Row, err error) (any, error) {
	return protocol.Each(rows, protocol.RowOf), err
}

func spellHits(hits []lsmtest.Hit, err error) (any, error) {
	return protocol.Each(hits, func(h lsmtest.Hit) any { return map[string]any{"row": protocol.RowOf(h.Row), "score": h.Score} }), err
}

type contender struct {
	lsmtest.Deposed
	release lsmtest.Release
}

func (s *server) answer(ctx context.Context, r request) (any, error) {
	o, _ := s.objects.Load(r.On)
	keep := func(made any, err error) (any, error) {
		s.objects.Store(r.As, made)
		return nil, err
	}
	where := kitFilter(r.Where)
	query := lsmtest.Query{Table: r.Table, Where: where, Limit: r.Limit, Select: r.Select}
	sorted := lsmtest.SortedQuery{Query: query, By: protocol.Each(r.Order, func(o protocol.Order) lsmtest.Order { return lsmtest.Order(o) })}
	var column protocol.Column
	if r.Column != nil && json.Unmarshal(r.Column, &column.Name) != nil {
		check(json.Unmarshal(r.Column, &column))
	}
	switch r.Call {
	case "hello":
		return s.hello, nil
	case "open":
		return keep(s.factory(ctx, lsmtest.Setup{Tables: protocol.Each(r.Tables, protocol.Table.Kit), Seed: r.Seed}))
	case "close":
		s.objects.Delete(r.On)
		return nil, o.(interface{ Close() error }).Close()
	case "write":
		result, err := o.(lsmtest.Writer).Write(ctx, r.batch())
		return protocol.Result(result), err
	case "get":
		row, err := o.(lsmtest.Reader).Get(ctx, r.Table, r.Key.Kit())
		return protocol.RowOf(row), err
	case "scan":
		return spellRows(o.(lsmtest.Reader).Scan(ctx, query))
	case "count":
		return o.(lsmtest.Counter).Count(ctx, query)
	case "sort":
		return spellRows(o.(lsmtest.Sorter).Sort(ctx, sorted))
	case "page":
		rows, next, err := o.(lsmtest.Pager).Page(ctx, sorted, r.Cursor)
		return protocol.Page{Rows: protocol.Each(rows, protocol.RowOf), Cursor: next}, err
	case "aggregate":
		of := protocol.Each(r.Measures, func(m protocol.Measure) lsmtest.Measure { return lsmtest.Measure{Func: m.Func, Column: m.Column} })
		return spellRows(o.(lsmtest.Aggregator).Aggregate(ctx, lsmtest.Summary{Table: r.Table, Where: where, By: r.By, Of: of}))
	case "search":
		return spellHits(o.(lsmtest.Searcher).Search(ctx, lsmtest.Nearest{
			Table: r.Table, Column: column.Name, Vector: r.Vector.V.([]float32), K: r.K, Where: where, Select: r.Select,
			Metric: protocol.Index{Metric: r.Metric}.Kit().Metric,
		}))
	case "search_text":
		return spellHits(o.(lsmtest.TextSearcher).SearchText(ctx, lsmtest.Match{
			Table: r.Table, Column: column.Name, Text: r.Text, K: r.K, Where: where, Select: r.Select,
		}))
	case "search_phrase":
		return spellHits(o.(lsmtest.PhraseSearcher).SearchPhrase(ctx, lsmtest.Match{
			Table: r.Table, Column: column.Name, Text: r.Text, K: r.K, Where: where, Select: r.Select,
		}))
	case "search_hybrid":
		hits, err := o.(lsmtest.HybridSearcher).SearchHybrid(ctx, lsmtest.Hybrid{
			Table: r.Table, TextColumn: r.TextColumn, Text: r.Text, VectorColumn: r.VectorColumn, Vector: r.Vector.V.([]float32),
			Metric: protocol.Index{Metric: r.Metric}.Kit().Metric, K: r.K, Where: where, Select: r.Select,
		})
		return protocol.Each(hits, func(h lsmtest.HybridHit) protocol.HybridHit {
			return protocol.HybridHit{Hit: protocol.Hit{Row: protocol.RowOf(h.Row), Score: must(json.Marshal(h.Score))}, TextScore: h.TextScore, Distance: h.Distance}
		}), err
	case "graph_searches":
		return o.(lsmtest.GraphCounter).GraphSearches(), nil
	case "layout":
		return o.(lsmtest.Inspector).Layout(), nil
	case "wait_for_indexes":
		return nil, o.(lsmtest.Indexer).WaitForIndexes(ctx)
	case "flush":
		return nil, o.(lsmtest.Flusher).Flush(ctx)
	case "freeze":
		return keep(o.(lsmtest.Freezer).Freeze(ctx))
	case "compact":
		return nil, o.(lsmtest.Compactor).Compact(ctx)
	case "compact_span":
		return keep(o.(lsmtest.SpanCompactor).CompactSpan(ctx, lsmtest.Span{Table: r.Table, Count: r.Count, Skip: r.Skip}))
	case "release":
		if c, ok := o.(contender); ok {
			o = c.release
		}
		return nil, o.(lsmtest.Release)(ctx)
	case "gc":
		return nil, o.(lsmtest.Collector).GC(ctx)
	case "snapshot":
		return keep(o.(lsmtest.Snapshotter).Snapshot(ctx))
	case "tag":
		return nil, o.(lsmtest.Tagger).Tag(ctx, r.Name)
	case "delete_tag":
		return nil, o.(lsmtest.Tagger).DeleteTag(ctx, r.Name)
	case "at":
		return keep(o.(lsmtest.Tagger).At(ctx, r.Name))
	case "row_ids":
		rows, err := o.(lsmtest.Taker).RowIDs(ctx, r.Table)
		spelt := map[uint64]protocol.Row{}
		for id, row := range rows {
			spelt[id] = protocol.RowOf(row)
		}
		return spelt, err
	case "take":
		ids := protocol.Each(r.IDs, func(id string) uint64 { return must(strconv.ParseUint(id, 10, 64)) })
		return spellRows(o.(lsmtest.Taker).Take(ctx, r.Table, ids))
	case "reopen":
		return nil, o.(lsmtest.Reopener).Reopen(ctx)
	case "crash":
		return nil, o.(lsmtest.Crasher).Crash(ctx)
	case "inject":
		s.disarm = o.(lsmtest.Injector).Inject(lsmtest.Fault{At: r.At, Crash: r.Crash})
		return nil, nil
	case "disarm":
		return s.disarm(), nil
	case "offsets":
		return o.(lsmtest.OffsetKeeper).Offsets(ctx)
	case "reset_offset":
		return nil, o.(lsmtest.OffsetResetter).ResetOffset(ctx, r.Source)
	case "alter":
		return nil, o.(lsmtest.Alterer).Alter(ctx, lsmtest.Alteration{
			Kind: r.Kind, Table: r.Table, Column: lsmtest.Column(column), NewName: r.NewName, Index: r.Index.Kit(),
		})
	case "describe":
		t, err := o.(lsmtest.Alterer).Describe(ctx, r.Table)
		return protocol.TableOf(t), err
	case "changes":
		ops, next, err := o.(lsmtest.Feeder).Changes(ctx, r.Table, r.Cursor)
		return map[string]any{"ops": protocol.Each(ops, protocol.OpOf), "cursor": next}, err
	case "fork":
		return nil, o.(lsmtest.Brancher).Fork(ctx, r.Name)
	case "switch":
		return nil, o.(lsmtest.Brancher).Switch(ctx, r.Name)
	case "merge":
		return nil, o.(lsmtest.Brancher).Merge(ctx, r.Name, r.Prefer)
	case "delete_branch":
		return nil, o.(lsmtest.Brancher).DeleteBranch(ctx, r.Name)
	case "takeover":
		return keep(o.(lsmtest.Rival).Takeover(ctx))
	case "hold_takeover":
		old, release, err := o.(lsmtest.Contender).HoldTakeover(ctx, r.At)
		return keep(contender{old, release}, err)
	case "latest_version":
		return o.(lsmtest.Historian).LatestVersion(ctx)
	case "at_version":
		return keep(o.(lsmtest.Historian).AtVersion(ctx, r.Name))
	case "follow":
		return keep(o.(lsmtest.Leader).Follow(ctx))
	case "catch_up":
		return nil, o.(lsmtest.Follower).CatchUp(ctx)
	case "pass_time":
		return nil, o.(lsmtest.Clock).PassTime(ctx, time.Duration(r.NS))
	case "buffer_writes":
		return nil, o.(lsmtest.Bufferer).BufferWrites(ctx)
	case "sync_writes":
		return nil, o.(lsmtest.Bufferer).SyncWrites(ctx)
	}
	return nil, fmt.Errorf("no call is named %q", r.Call)
}
