package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
)

// lifetime is that of a row, and the span over which the rows expire. So a share of them does in
// every second, and too small a one for the two tables to differ much in size.
const lifetime = time.Hour

type visit struct {
	ID    int64
	Seen  time.Time
	Value float64
}

// visits is the model of a table whose rows expire one by one, in an order that is not that of their writes.
type visits struct {
	start time.Time // when id 0 expires
	step  time.Duration
	rows  int
	// chosen has, for each id, how many rows from it on pass the filter of the scan.
	chosen []int32
}

func (v *visits) row(id int) visit {
	value, _ := dataset.Value(int64(id))
	return visit{int64(id), v.start.Add(time.Duration(id)*v.step - lifetime), value}
}

// expiredAt returns how many rows have expired at a time.
func (v *visits) expiredAt(now time.Time) int { return min(int(now.Sub(v.start)/v.step)+1, v.rows) }

// expiry runs one filtered scan on two tables of the same rows, of which one has an expiry.
func (b bench) expiry(ctx context.Context) error {
	v := &visits{start: time.Now().Round(0), rows: b.Scaled(4000) * batchRows}
	v.step, v.chosen = lifetime/time.Duration(v.rows), make([]int32, v.rows+1)
	for id := v.rows - 1; id >= 0; id-- {
		if v.chosen[id] = v.chosen[id+1]; v.row(id).Value > dataset.Threshold {
			v.chosen[id]++
		}
	}
	expiring, err := b.loadVisits(ctx, "expiring", v, freshet.Expiry{Column: "seen", After: lifetime})
	if err != nil {
		return err
	}
	plain, err := b.loadVisits(ctx, "plain", v, freshet.Expiry{})
	if err != nil {
		return err
	}
	scanExpiring := func() (int, error) { return v.scan(ctx, expiring, v.expiredAt) }
	scanPlain := func() (int, error) { return v.scan(ctx, plain, func(time.Time) int { return 0 }) }

	steady := func(name string, scan func() (int, error)) measure.Side {
		return func() (float64, error) {
			measure.Settle()
			rate, err := measure.Repeat(name, b.Turn(time.Second), scan)
			return 1000 / rate, err
		}
	}
	paused := func(name string, scan func() (int, error)) measure.Side {
		return func() (float64, error) {
			time.Sleep(b.Turn(time.Second))
			rate, err := measure.Repeat(name, 0, scan)
			return 1000 / rate, err
		}
	}
	before := v.expiredAt(time.Now())
	millis, err := measure.InTurn(b.Rounds, steady("expiring", scanExpiring), steady("plain", scanPlain),
		paused("expiring, paused", scanExpiring), paused("plain, paused", scanPlain))
	if err != nil {
		return err
	}
	work := fmt.Sprintf("A filtered scan of %s rows, as %d expire, ms", measure.Number(float64(v.rows)), v.expiredAt(time.Now())-before)
	b.Compare(work, millis[0], "No expiry", millis[1], measure.Target{Must: 1.2, Ceiling: true})
	b.Compare("The first such scan after a pause, ms", millis[2], "No expiry", millis[3], measure.Target{})
	return nil
}

func (b bench) loadVisits(ctx context.Context, name string, v *visits, expiry freshet.Expiry) (*freshet.Table, error) {
	schema, err := freshet.SchemaOf[visit]()
	if err != nil {
		return nil, err
	}
	t, err := b.db.EnsureTable(ctx, name, freshet.TableSpec{Schema: schema, Key: []string{"id"}, Expiry: expiry})
	if err != nil {
		return nil, err
	}
	var rows []visit
	for i, id := range rand.New(rand.NewPCG(1, 2)).Perm(v.rows) {
		if rows = append(rows, v.row(id)); len(rows) < 10*batchRows && i < v.rows-1 {
			continue
		}
		if err := freshet.UpsertStructs(ctx, t, rows); err != nil {
			return nil, err
		}
		rows = rows[:0]
	}
	return t, b.rest(ctx)
}

// scan reads the ids of a tenth of the rows, and holds them to the model as of some moment in the call.
func (v *visits) scan(ctx context.Context, t *freshet.Table, expiredAt func(time.Time) int) (scans int, _ error) {
	least := expiredAt(time.Now())
	r, err := t.Scan(ctx, freshet.Query{Where: "value > ?", Args: []any{dataset.Threshold}, Columns: []string{"id"}})
	if err != nil {
		return 0, err
	}
	defer r.Release()
	most := expiredAt(time.Now())
	rows, lowest := int32(0), int64(v.rows)
	for r.Next() {
		for _, id := range r.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			rows, lowest = rows+1, min(lowest, id)
		}
	}
	if r.Err() == nil && (lowest < int64(least) || rows > v.chosen[least] || rows < v.chosen[most]) {
		return 0, fmt.Errorf("a scan of %s gave %d rows from id %d, and the model %d to %d from id %d", t.Name(), rows, lowest, v.chosen[most], v.chosen[least], least)
	}
	return 1, r.Err()
}
