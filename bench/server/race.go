//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// A race has one client ask Freshet's server and a bare one in turn. This process is the writer, and is idle.
type race struct {
	measure.Env
	data data
	db   *freshet.DB
}

func (r race) run(ctx context.Context, dir string, chosen map[string]bool) (err error) {
	ours, err := follower.start(ctx, r.Env, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ours.stop()) }()
	results := measure.NewComparisons()
	defer results.Print()
	if chosen["calls"] {
		for _, q := range []query{r.data.get(), r.data.vectorSearch(), r.data.textSearch()} {
			if err := r.call(ctx, ours, q, results); err != nil {
				return fmt.Errorf("%s: %w", q.name, err)
			}
		}
	}
	if chosen["scan"] {
		return r.scan(ctx, ours, results)
	}
	return nil
}

// side returns the calls a second, each with the next number.
func (r race) side(name string, call func(i int) error) measure.Side {
	i := 0
	return func() (float64, error) {
		measure.Settle()
		return measure.Repeat(name, r.Turn(500*time.Millisecond), func() (int, error) { i++; return 1, call(i) })
	}
}

func (r race) remote(ctx context.Context, name string, c *client) measure.Side {
	return r.side(name, func(i int) error { return c.count(c.open(ctx, i)) })
}

// A rival is a client of a bare server of its own.
type rival struct {
	*client
	server *child
}

// newRival gives a bare server the answer to a query, in batches of at most some rows.
func (r race) newRival(ctx context.Context, q query, rows int64) (rival, error) {
	answer, err := r.db.Query(ctx, q.sql, q.args[:min(len(q.args), 1)]...)
	if err != nil {
		return rival{}, err
	}
	defer answer.Release()
	s, err := bare.start(ctx, r.Env, "")
	if err != nil {
		return rival{}, err
	}
	w := ipc.NewWriter(s.input, ipc.WithSchema(answer.Schema()))
	for err == nil && answer.Next() {
		batch := answer.RecordBatch()
		for from := int64(0); from < batch.NumRows() && err == nil; from += rows {
			err = w.Write(batch.NewSlice(from, min(from+rows, batch.NumRows())))
		}
	}
	var c *client
	if err = errors.Join(err, answer.Err(), w.Close()); err == nil {
		c, err = connect(ctx, s.address, q)
	}
	if err != nil {
		return rival{}, errors.Join(err, s.stop())
	}
	return rival{c, s}, nil
}

func (r rival) Close() error { return errors.Join(r.client.Close(), r.server.stop()) }

func (r race) call(ctx context.Context, ours *child, q query, results measure.Comparisons) error {
	t, err := ensureTables(ctx, r.db)
	if err != nil {
		return err
	}
	c, err := connect(ctx, ours.address, q)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := r.checkAnswers(ctx, c); err != nil {
		return err
	}
	theirs, err := r.newRival(ctx, q, int64(q.rows))
	if err != nil {
		return err
	}
	defer theirs.Close()
	rates, err := measure.InTurn(r.Rounds,
		r.remote(ctx, q.name, c),
		r.remote(ctx, "bare", theirs.client),
		r.side("bare DoGet", func(int) error { return q.count(theirs.DoGet(ctx, bareTicket)) }),
		r.side("in process", func(i int) error { return q.wantRows(q.direct(ctx, t, q.arg(i))) }),
		r.side("DB.Query", func(i int) error { return q.count(r.db.Query(ctx, q.sql, q.arg(i))) }))
	if err != nil {
		return err
	}
	served, trip, doGet, direct, sql := 1e6/rates[0], 1e6/rates[1], 1e6/rates[2], 1e6/rates[3], 1e6/rates[4]
	work, plus := q.name+", µs", " and "+measure.Number(direct)+" in process"
	results.Compare(work, served, measure.Number(trip)+" for the bare round trip"+plus, trip+direct, measure.Target{Must: 1.5, Ceiling: true})
	results.Compare(work, served, measure.Number(doGet)+" for one bare DoGet"+plus, doGet+direct, measure.Target{})
	results.Compare(q.name+" by DB.Query in process, µs", sql, "the call without SQL", direct, measure.Target{})
	return nil
}

// checkAnswers checks the server's answer to each argument, and compares it with that in process.
func (r race) checkAnswers(ctx context.Context, c *client) error {
	for i, arg := range c.args {
		want, err := r.db.Query(ctx, c.sql, arg)
		if err != nil {
			return err
		}
		err = c.read(ctx, i, func(got arrow.RecordBatch) error {
			if !want.Next() || !array.RecordEqual(got, want.RecordBatch()) {
				return errors.Join(want.Err(), fmt.Errorf("the answer to argument %d differs from that in process", i))
			}
			return c.check(arg, got)
		})
		want.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (r race) scan(ctx context.Context, ours *child, results measure.Comparisons) error {
	q := r.data.fullScan()
	c, err := connect(ctx, ours.address, q)
	if err != nil {
		return err
	}
	defer c.Close()
	whole, err := r.newRival(ctx, q, int64(q.rows))
	if err != nil {
		return err
	}
	defer whole.Close()
	cut, err := r.newRival(ctx, q, 1<<20/dataset.RowBytes)
	if err != nil {
		return err
	}
	defer cut.Close()
	want := r.data.digest()
	for _, c := range []*client{c, whole.client, cut.client} {
		var got dataset.Digest
		rows, err := c.open(ctx, 0)
		if err == nil {
			err = got.AddAll(rows)
		}
		if err != nil || got != want {
			return errors.Join(err, fmt.Errorf("a scan gave %+v, and not %+v", got, want))
		}
	}
	rates, err := measure.InTurn(r.Rounds, r.remote(ctx, q.name, c), r.remote(ctx, "bare", whole.client), r.remote(ctx, "bare", cut.client),
		r.side("DB.Query", func(int) error { return q.count(r.db.Query(ctx, q.sql)) }))
	if err != nil {
		return err
	}
	const work = "Full scan, rows/s"
	rows := float64(q.rows)
	results.Compare(work, rows*rates[0], "the better bare server", rows*max(rates[1], rates[2]), measure.Target{Must: 0.5})
	for i, against := range []string{"bare, with the scan's own batches", "bare, with batches of 1 MiB", "DB.Query in process"} {
		results.Compare(work, rows*rates[0], against, rows*rates[i+1], measure.Target{})
	}
	return nil
}
