package lsmtest

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
)

// record returns the calls of four clients, taken one at a time by a correct engine,
// with times that make neighbours overlap.
func record(seed uint64) []porcupine.Operation {
	rng := rand.New(rand.NewPCG(seed, 0))
	g := newGenerator(rng.IntN, setOf([]Capability{Patch}))
	m, _ := NewModel(concurrentTable)
	var calls []porcupine.Operation
	for client := range concurrentClients {
		for _, s := range g.clientSteps(client)[:8] {
			var got reply
			switch s.verb {
			case doWrite:
				m, got.result, _ = m.Apply(s.batch)
			case doGet:
				got.rows = []Row{m.Get(s.table, s.key)}
			default:
				got.rows = m.Scan(s.query())
			}
			at := int64(10 * len(calls))
			calls = append(calls, porcupine.Operation{Input: &s, Output: got, Call: at - rng.Int64N(15), Return: at + rng.Int64N(15)})
		}
	}
	return calls
}

// Were it otherwise, a shrunk record could blame calls that did nothing wrong.
func TestLeavingOutAnUnseenWriteKeepsCallsLinearizable(t *testing.T) {
	dropped := 0
	for seed := range uint64(100) {
		calls := record(seed)
		for i := len(calls) - 1; i >= 0; i-- {
			rest := slices.Delete(slices.Clone(calls), i, i+1)
			if unseen(calls[i], rest) {
				dropped++
				calls = rest
			} else if calls[i].Input.(*step).verb != doWrite && i%3 > 0 {
				calls = rest
			}
		}
		if !porcupine.CheckOperations(linearModel, calls) {
			t.Fatalf("seed %d: no order explains\n%s", seed, describeCalls(calls))
		}
	}
	if dropped < 100 {
		t.Errorf("only %d writes were left out", dropped)
	}
}

func TestStaleReadShrinksToAFewCalls(t *testing.T) {
	calls := record(1)
	put := func(a int64) *step {
		return &step{verb: doWrite, batch: Batch{Ops: []Op{{Kind: OpUpsert, Table: "t", Rows: []Row{{"id": int64(0), "a": a}}}}}}
	}
	get := &step{verb: doGet, table: "t", key: Row{"id": int64(0)}}
	stale := []porcupine.Operation{
		{Input: put(1000), Output: reply{}, Call: 1000, Return: 1001},
		{Input: put(1001), Output: reply{}, Call: 1002, Return: 1003},
		{Input: get, Output: reply{rows: put(1000).batch.Ops[0].Rows}, Call: 1004, Return: 1005},
	}
	if got, want := describeCalls(shrinkCalls(append(calls, stale...))), describeCalls(stale); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
