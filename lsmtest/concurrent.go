package lsmtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/anishathalye/porcupine"
)

const (
	concurrentRounds  = 5
	concurrentClients = 4
	concurrentCalls   = 25 // for each client in a round
	concurrentKeys    = 3
)

var concurrentTable = Table{
	Name:    "t",
	Columns: []Column{{Name: "id", Type: Int64}, {Name: "a", Type: Int64}, {Name: "b", Type: Int64}},
	Key:     []string{"id"},
}

// A reply is what a concurrent call returned.
type reply struct {
	rows   []Row
	result Result
	// unchecked is set on a write whose result has no part in a failure.
	unchecked bool
}

var linearModel = porcupine.Model{
	Init: func() any {
		m, _ := NewModel(concurrentTable) // it is valid
		return m
	},
	Step: func(state, input, output any) (bool, any) {
		m, s, got := state.(*Model), input.(*step), output.(reply)
		switch s.verb {
		case doWrite:
			next, want, err := m.Apply(s.batch)
			return err == nil && (got.unchecked || got.result == want), next
		case doGet:
			return got.rows[0].Equal(m.Get(s.table, s.key)), m
		}
		return m.checkScan(Query{Table: s.table}, got.rows) == nil, m
	},
	Equal: func(a, b any) bool { return a.(*Model).same(b.(*Model)) },
}

func (c *checker) concurrent(ctx context.Context) error {
	for round := range concurrentRounds {
		if err := c.concurrentRound(ctx, round); err != nil {
			return fmt.Errorf("seed %d, round %d: %w", c.cfg.Seed, round, err)
		}
	}
	for round := 0; c.caps[Reopen] && round < restartRounds; round++ {
		if err := c.restartRound(ctx, round); err != nil {
			return fmt.Errorf("seed %d, round %d: %w", c.cfg.Seed, round, err)
		}
	}
	c.used[Concurrent] = true
	return nil
}

func (c *checker) concurrentRound(ctx context.Context, round int) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	g := c.generator(2, round)
	seed := uint64(g.intN(1 << 20))
	e, err := c.factory(limited, Setup{Tables: []Table{concurrentTable.clone()}, Seed: seed})
	if err != nil {
		return fmt.Errorf("opening an engine: %w", err)
	}
	var clock atomic.Int64
	steps, calls := make([][]step, concurrentClients), make([][]porcupine.Operation, concurrentClients)
	for id := range steps {
		steps[id] = g.clientSteps(id)
	}
	f := together(concurrentClients, func(id int) *Failure {
		r := &runner{ctx: limited, engine: e}
		for i := range steps[id] {
			s, began := &steps[id][i], clock.Add(1)
			got, err := r.call(s)
			if err != nil {
				return failed(fmt.Errorf("%v: %w", s, err))
			}
			if s.verb == doWrite || s.verb.has(reads) {
				calls[id] = append(calls[id], porcupine.Operation{ClientId: id, Input: s, Output: got, Call: began, Return: clock.Add(1)})
			}
		}
		return nil
	})
	if f = cmp.Or(f, closeAfter(f, func() *Failure { return failed(e.Close()) })); f != nil {
		return cmp.Or[error](ctx.Err(), f)
	}
	all := slices.Concat(calls...)
	c.report.ConcurrentCalls += len(all)
	if !porcupine.CheckOperations(linearModel, all) {
		return c.explain(ctx, seed, all)
	}
	return nil
}

func (r *runner) call(s *step) (got reply, err error) {
	switch s.verb {
	case doGet:
		got.rows = make([]Row, 1)
		got.rows[0], err = r.engine.Get(r.ctx, s.table, s.key)
	case doScan:
		got.rows, err = r.engine.Scan(r.ctx, Query{Table: s.table})
	default:
		got.result, err = r.perform(s)
	}
	return got, err
}

// clientSteps writes no value twice, so a read shows which write it saw.
func (g *generator) clientSteps(client int) []step {
	steps, table := make([]step, concurrentCalls), concurrentTable.Name
	key := func() int64 { return int64(g.intN(concurrentKeys)) }
	for i := range steps {
		v := int64(client*concurrentCalls + i)
		put := func() Op { return Op{Kind: OpUpsert, Table: table, Rows: []Row{{"id": key(), "a": v}}} }
		write := func(ops ...Op) step { return step{verb: doWrite, batch: Batch{Ops: ops}} }
		switch n, upkeep := g.intN(10), pick(g, doFlush, doFlush, doCompact, doGC); {
		case n == 0 && g.caps[verbs[upkeep].needs]:
			steps[i] = step{verb: upkeep}
		case n == 1 && g.caps[Patch]:
			steps[i] = write(Op{Kind: OpPatch, Table: table, Rows: []Row{{"id": key(), pick(g, "a", "b"): v}}})
		case n == 2:
			steps[i] = write(Op{Kind: OpDelete, Table: table, Rows: []Row{{"id": key()}}}, put())
		case n < 5:
			steps[i] = write(put(), put())
		case n < 7:
			steps[i] = step{verb: doGet, table: table, key: Row{"id": key()}}
		default:
			steps[i] = step{verb: doScan, table: table}
		}
	}
	return steps
}

func describeCalls(calls []porcupine.Operation) string {
	return join(calls, "\n", func(call porcupine.Operation) string {
		s, got := call.Input.(*step), call.Output.(reply)
		var l line
		l.add(fmt.Sprintf("%4d..%-4d client %d:", call.Call, call.Return, call.ClientId), s)
		l.addIf(s.verb.has(reads), "=>", formatRows(got.rows))
		l.addIf(got.result != Result{} && !got.unchecked, fmt.Sprintf("=> %+v", got.result))
		return l.String()
	})
}
