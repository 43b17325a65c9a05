package lsmtest

import (
	"cmp"
	"context"
	"fmt"
)

// Only what is written around the last flush can be lost to it, so these rounds are
// many and short.
const restartRounds, restartWrites = 30, 6

// restartRound has clients write keys of their own, beside a flush. After a restart
// every one of them must be there.
func (c *checker) restartRound(ctx context.Context, round int) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	g := c.generator(5, round)
	e, err := c.factory(limited, Setup{Tables: []Table{concurrentTable.clone()}, Seed: uint64(g.intN(1 << 20))})
	if err != nil {
		return fmt.Errorf("opening an engine: %w", err)
	}
	r := &runner{session: c.session, ctx: limited, engine: e}
	perform := func(steps ...step) *Failure {
		return guard(func() *Failure {
			for i := range steps {
				if _, err := r.perform(&steps[i]); err != nil {
					return failed(fmt.Errorf("%v: %w", &steps[i], err))
				}
			}
			return nil
		})
	}
	restart := step{verb: doReopen}
	var f *Failure
	if c.caps[Buffered] && g.oneIn(2) {
		f = perform(step{verb: doBuffer})
	} else if c.caps[Crash] {
		restart.verb = doCrash
	}

	m, _ := NewModel(concurrentTable) // it is valid
	clients := make([][]step, concurrentClients)
	for id := range clients {
		steps := make([]step, restartWrites)
		for i := range steps {
			row := Row{"id": int64(id*restartWrites + i), "a": int64(round)}
			steps[i] = step{verb: doWrite, batch: Batch{Ops: []Op{{Kind: OpUpsert, Table: concurrentTable.Name, Rows: []Row{row}}}}}
			if id == 0 && i == round%restartWrites && c.caps[Flush] {
				steps[i] = step{verb: doFlush}
			}
			m, _, _ = m.Apply(steps[i].batch)
		}
		clients[id] = steps
	}
	if f == nil {
		f = together(len(clients), func(id int) *Failure { return perform(clients[id]...) })
	}
	if f == nil {
		f = perform(restart)
	}
	if f == nil {
		f = guard(func() *Failure { return r.checkState(e, m, false).under(ruleDurable) })
	}
	if f = cmp.Or(f, closeAfter(f, func() *Failure { return failed(e.Close()) })); f != nil {
		f.Detail = fmt.Sprintf("after concurrent writes and a %s: %s", restart.verb, f.Detail)
		return cmp.Or[error](ctx.Err(), f)
	}
	return nil
}
