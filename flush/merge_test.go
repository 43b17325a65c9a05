package flush_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

var pairs = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "v", Type: arrow.PrimitiveTypes.Int64}}, nil)

func pair(id, v int64) arrow.RecordBatch {
	cols := []arrow.Array{column.Numbers(arrow.PrimitiveTypes.Int64, []int64{id}), column.Numbers(arrow.PrimitiveTypes.Int64, []int64{v})}
	return array.NewRecordBatch(pairs, cols, 1)
}

// A pile is a table made of the parts. With stored, it numbers its rows on from one memtable
// to the next and stores its masks, as a database does. Otherwise each part stands alone.
type pile struct {
	st     store.Store
	def    *scan.Definition
	stored bool
	files  int

	gens  []*generation.Handle
	mem   *memtable.Table
	next  memtable.Options
	stack *scan.Stack
}

func (p *pile) name() string {
	p.files++
	return fmt.Sprint(p.files)
}

func (p *pile) layers() (layers []scan.Layer) {
	for _, g := range p.gens {
		layers = append(layers, g)
	}
	return layers
}

func (p *pile) options() scan.StackOptions {
	if p.stored {
		return scan.StackOptions{Resolved: len(p.gens)}
	}
	return scan.StackOptions{}
}

func (p *pile) restack() {
	opts := p.options()
	opts.Previous = p.stack
	p.stack = must(scan.NewStack(append(p.layers(), p.mem), opts))
}

func (p *pile) flush(ctx context.Context) {
	view := p.stack.Now()
	if p.stored {
		masks := make([]*scan.Mask, len(p.gens))
		for i := range masks {
			masks[i] = must(view.Mask(ctx, i))
		}
		for i, d := range must(flush.Deletions(ctx, p.st, p.name(), masks)) {
			p.gens[i] = p.gens[i].With(p.def, p.gens[i].Info(), generation.Options{Deletions: d})
		}
		span := p.mem.Span(scan.All)
		p.next.FirstRow, p.next.FirstDelete = span.EndID, p.next.FirstDelete+uint64(span.Writes-span.Rows)
	}
	info := must(flush.Memtable(ctx, p.st, p.name(), p.mem.View()))
	p.gens, p.mem = append(p.gens, generation.NewHandle(p.st, p.def, info, generation.Options{})), memtable.Start(p.def, p.next)
	p.restack()
}

func (p *pile) merge(ctx context.Context, run flush.Run) {
	if p.stored || run.From == 0 {
		run.Expiry = time.Now().Add(time.Hour)
	}
	merged := must(flush.Merge(ctx, p.st, p.name(), must(scan.NewStack(p.layers(), p.options())).Now(), run))
	p.gens = slices.Replace(p.gens, run.From, run.To, generation.NewHandle(p.st, p.def, merged.Info, generation.Options{}))
	p.restack()
}

func checkView(t *testing.T, view scan.View, want map[int64]int64, keys int64) {
	t.Helper()
	ctx, got := t.Context(), map[int64]int64{}
	r, rows := scan.New(ctx, pairs, must(view.Sources(ctx)), scan.Options{Columns: []int{0, 1}}), 0
	for r.Next() {
		for i, id := range r.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			got[id], rows = r.RecordBatch().Column(1).(*array.Int64).Value(i), rows+1
		}
	}
	if count := must(view.Count(ctx)); r.Err() != nil || !maps.Equal(got, want) || rows != len(want) || count != int64(rows) {
		t.Fatalf("a scan gives %d rows, %v, %v, and a count %d; want %v", rows, got, r.Err(), count, want)
	}
	for id := range keys {
		e := must(view.Find(ctx, must(pkhash.Encode(pkhash.Hasher{}, pair(id, 0).Column(0))).Key(0), nil))
		v, live := want[id]
		if e.IsRow() != live || live && must(view.Gather(ctx, []int{1}, []scan.Ref{e.Row()}))[0].(*array.Int64).Value(0) != v {
			t.Fatalf("key %d is %+v; want %d, %v", id, e, v, live)
		}
	}
}

func TestPartsCompose(t *testing.T) {
	const keys = 8
	for seed := range uint64(200) {
		ctx, rng := t.Context(), rand.New(rand.NewPCG(seed, 0))
		p := &pile{st: struct{ store.Store }{store.NewMemory()}, def: must(scan.Define(pairs, "id")), stored: seed%2 == 0}
		p.mem = memtable.Start(p.def, p.next)
		p.restack()
		model := map[int64]int64{}
		old, oldModel := p.stack.Now(), map[int64]int64{}
		for step := range int64(60) {
			switch id, choice := rng.Int64N(keys), rng.IntN(12); {
			case choice < 5:
				model[id] = step
				p.mem.Apply(must(p.mem.PrepareUpsert(pair(id, step))))
			case choice < 7:
				delete(model, id)
				if err := p.mem.Replay(must(p.mem.PrepareDelete(pair(id, 0))).Append(nil)); err != nil {
					t.Fatal(err)
				}
			case choice < 9:
				p.flush(ctx)
			case choice == 9 && len(p.gens) > 0:
				from := rng.IntN(len(p.gens))
				p.merge(ctx, flush.Run{From: from, To: from + 1 + rng.IntN(len(p.gens)-from)})
			case choice == 10:
				checkView(t, old, oldModel, keys)
				old, oldModel = p.stack.Now(), maps.Clone(model)
			default:
				checkView(t, p.stack.Now(), model, keys)
			}
		}
		checkView(t, p.stack.Now(), model, keys)
	}
}

func TestPartsRefuseWhatWouldBringRowsBack(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	a, b, other := must(memtable.New(pairs, "id")), must(memtable.New(pairs, "id")), must(memtable.New(pairs, "v"))
	stack := must(scan.NewStack([]scan.Layer{a, b}, scan.StackOptions{}))
	_, dropped := flush.Merge(ctx, st, "g", stack.Now(), flush.Run{From: 1, To: 2, Expiry: time.Now()})
	_, beyond := flush.Merge(ctx, st, "g", stack.Now(), flush.Run{To: 3})
	_, mixed := scan.NewStack([]scan.Layer{a, other}, scan.StackOptions{})
	_, none := scan.NewStack(nil, scan.StackOptions{})
	_, early := stack.At(1).Count(ctx)
	for name, err := range map[string]error{"dropped deletes": dropped, "a run too long": beyond, "another key": mixed, "no layer": none, "a write to come": early} {
		if !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// twoGenerations returns a pile whose key 1 is in both of its generations, with no stored mask.
func twoGenerations(ctx context.Context) *pile {
	p := &pile{st: store.NewMemory(), def: must(scan.Define(pairs, "id"))}
	p.mem = memtable.Start(p.def, p.next)
	p.restack()
	for v := range int64(2) {
		p.mem.Apply(must(p.mem.PrepareUpsert(pair(1, v))))
		p.flush(ctx)
	}
	return p
}

func TestAtAllIsNow(t *testing.T) {
	p := twoGenerations(t.Context())
	p.mem.Apply(must(p.mem.PrepareUpsert(pair(2, 7))))
	checkView(t, p.stack.At(scan.All), map[int64]int64{1: 1, 2: 7}, 3)
}

func TestLayerThatCannotBeComparedIsRestacked(t *testing.T) {
	type labelled struct {
		scan.Layer
		labels []string
	}
	p := twoGenerations(t.Context())
	layers := []scan.Layer{labelled{p.gens[1], []string{"hot"}}}
	first := must(scan.NewStack(layers, scan.StackOptions{}))
	checkView(t, must(scan.NewStack(layers, scan.StackOptions{Previous: first})).Now(), map[int64]int64{1: 1}, 2)
}

func TestGenerationUnderAnotherKeyIsRefused(t *testing.T) {
	ctx, st := t.Context(), store.NewMemory()
	mem := must(memtable.New(pairs, "id"))
	mem.Apply(must(mem.PrepareUpsert(pair(1, 2))))
	info := must(flush.Memtable(ctx, st, "g", mem.View()))
	narrow := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int32}, pairs.Field(1)}, nil)
	for name, def := range map[string]*scan.Definition{
		"column": must(scan.Define(pairs, "v")),
		"length": must(scan.Define(pairs, "id", "v")),
		"type":   must(scan.Define(narrow, "id")),
		"hasher": definition.New(definition.Table(mem.Definition()), pkhash.Hasher{Seed: 1}, sizes.Default()),
	} {
		g := generation.NewHandle(st, def, info, generation.Options{})
		if _, err := g.Open(ctx); !errors.Is(errors.Join(err, g.Close()), errs.ErrInvalid) {
			t.Errorf("another %s: got %v", name, err)
		}
	}
}

func TestMergedMaskIsOfItsOwnRun(t *testing.T) {
	ctx := t.Context()
	p := twoGenerations(ctx)
	p.mem.Apply(must(p.mem.PrepareUpsert(pair(2, 0))))
	ofGeneration := must(flush.Merge(ctx, p.st, p.name(), p.stack.Now(), flush.Run{From: 1, To: 2}))
	ofMemtable := must(flush.Merge(ctx, p.st, p.name(), p.stack.Now(), flush.Run{From: 2, To: 3}))
	p.mem.Apply(must(p.mem.PrepareUpsert(pair(2, 1)))) // as many rows are live as before
	_, elsewhere := ofGeneration.Mask(ctx, p.stack.Now(), 0)
	_, grown := ofMemtable.Mask(ctx, p.stack.Now(), 2)
	if !errors.Is(elsewhere, errs.ErrInvalid) || !errors.Is(grown, errs.ErrInvalid) {
		t.Errorf("for another layer: %v; for one that has grown: %v", elsewhere, grown)
	}
}

func TestViewRefusesWhatItDoesNotHave(t *testing.T) {
	ctx := t.Context()
	p := twoGenerations(ctx)
	view, ignore := p.stack.Now(), func(int, arrow.Array, int) {}
	want := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	for _, i := range []int{-1, view.Layers()} {
		want("Mask", errorOf(view.Mask(ctx, i)))
		want("Live", errorOf(view.Live(ctx, i)))
		want("Source", errorOf(view.Source(ctx, i)))
		want("RowIDs", errorOf(view.RowIDs(ctx, i)))
		want("Gather", errorOf(view.Gather(ctx, []int{0}, []scan.Ref{{Source: i}})))
		want("Deleted", errorOf(view.Deleted(ctx, scan.Entry{Found: true, Ref: pkhash.DeleteRef(0), Source: i})))
		want("Cells of a layer", view.Cells(ctx, scan.Ref{Source: i}, []int{0}, ignore))
		want("Cells of a column", view.Cells(ctx, scan.Ref{}, []int{i}, ignore))
		var last error
		for _, last = range view.Deletes(ctx, i, i+1, 0) {
		}
		want("Deletes", last)
	}
	want("the row of an absent key", errorOf(view.Gather(ctx, []int{0}, []scan.Ref{scan.Entry{}.Row()})))
	want("the row of a delete", errorOf(view.Gather(ctx, []int{0}, []scan.Ref{scan.Entry{Found: true, Ref: pkhash.DeleteRef(0)}.Row()})))
	want("a resolved memtable", errorOf(scan.NewStack([]scan.Layer{p.mem}, scan.StackOptions{Resolved: 1})))
	written := generation.NewHandle(p.st, p.def, must(flush.Memtable(ctx, p.st, "lone", p.mem.View())), generation.Options{})
	want("a memtable below a generation", errorOf(scan.NewStack([]scan.Layer{p.mem, written}, scan.StackOptions{})))
	must(written.Open(ctx))
	want("another key", errorOf(written.With(must(scan.Define(pairs, "v")), written.Info(), generation.Options{}).Open(ctx)))
	renamed := arrow.NewSchema([]arrow.Field{pairs.Field(0), {Name: "w", Type: arrow.PrimitiveTypes.Int64}}, nil)
	want("other columns", errorOf(written.With(must(scan.Define(renamed, "id")), written.Info(), generation.Options{}).Open(ctx)))
	want("a nil layer", errorOf(scan.NewStack([]scan.Layer{p.mem, nil}, scan.StackOptions{})))

	p.mem.Apply(must(p.mem.PrepareUpsert(pair(1, 2))))
	keys := must(pkhash.Encode(pkhash.Hasher{}, pair(1, 0).Column(0)))
	if _, found, _ := p.mem.Lookup(ctx, keys.Key(0), keys.Hash(0), -1); found {
		t.Error("a key is among fewer than no writes")
	}
}

func errorOf[T any](_ T, err error) error { return err }
