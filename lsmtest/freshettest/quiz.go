package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// A quiz is a read of every kind, with its answer. It tells whether two handles, or one at two
// times, see the same.
type quiz []question

type question struct {
	what string
	ask  func(context.Context, reader) ([]lsmtest.Hit, error)
	want []lsmtest.Hit
}

// newQuiz sets one by what the writer has now. It leaves out tables that are slow to read.
func (a *adapter) newQuiz(ctx context.Context, d dice) (q quiz, _ error) {
	for _, name := range a.db.Tables() {
		t, err := a.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		rows, err := a.Scan(ctx, lsmtest.Query{Table: name, Limit: 100})
		if err != nil {
			return nil, err
		}
		if len(rows) < 100 {
			q = append(q, questionsOn(t, rows, d)...)
		}
	}
	return q, q.learn(ctx, a.reader)
}

func questionsOn(t lsmtest.Table, rows []lsmtest.Row, d dice) (q quiz) {
	add := func(what string, ask func(context.Context, reader) ([]lsmtest.Hit, error)) {
		q = append(q, question{what: what + " of table " + t.Name, ask: ask})
	}
	scan := func(where *lsmtest.Filter) {
		add(fmt.Sprintf("a scan by the filter (%v)", where), func(ctx context.Context, r reader) ([]lsmtest.Hit, error) {
			return unscored(r.Scan(ctx, lsmtest.Query{Table: t.Name, Where: where}))
		})
	}
	scan(nil)
	add("a count", func(ctx context.Context, r reader) ([]lsmtest.Hit, error) {
		n, err := r.Count(ctx, lsmtest.Query{Table: t.Name})
		return []lsmtest.Hit{{Score: float64(n)}}, err
	})
	add("a feed", func(ctx context.Context, r reader) ([]lsmtest.Hit, error) {
		f, err := from(r, t.Name, func(t *freshet.Table) (feed, error) {
			return readFeed(ctx, t, freshet.ChangeQuery{Columns: withRowID(t)})
		})
		for _, row := range f.rows {
			row[rowID] = fmt.Sprint(row[rowID]) // the kit has no unsigned numbers
		}
		return unscored(f.rows, err)
	})
	var sample lsmtest.Row
	if len(rows) > 0 {
		sample = pick(d, rows...)
		add(fmt.Sprint("a get of ", sample), func(ctx context.Context, r reader) ([]lsmtest.Hit, error) {
			row, err := r.Get(ctx, t.Name, sample)
			return []lsmtest.Hit{{Row: row}}, err
		})
	}
	const every = 200 // so that no search has a choice of rows
	for _, x := range t.Indexes {
		switch x.Kind {
		case lsmtest.IndexOrdered:
			scan(compared(x.Column, lsmtest.Eq, sample[x.Column]))
		case lsmtest.IndexText:
			add("a text search", func(ctx context.Context, r reader) ([]lsmtest.Hit, error) {
				return r.SearchText(ctx, lsmtest.Match{Table: t.Name, Column: x.Column, Text: "red shoe blue hat wool", K: every})
			})
		case lsmtest.IndexVector:
			dimension := t.Columns[slices.IndexFunc(t.Columns, func(c lsmtest.Column) bool { return c.Name == x.Column })].Dim
			add("a vector search", func(ctx context.Context, r reader) ([]lsmtest.Hit, error) {
				return r.Search(ctx, lsmtest.Nearest{Table: t.Name, Column: x.Column, Metric: x.Metric, Vector: slices.Repeat([]float32{1}, dimension), K: every})
			})
		}
	}
	return q
}

func unscored(rows []lsmtest.Row, err error) (hits []lsmtest.Hit, _ error) {
	for _, row := range rows {
		hits = append(hits, lsmtest.Hit{Row: row})
	}
	return hits, err
}

// learn takes a reader's answers for the right ones.
func (q quiz) learn(ctx context.Context, r reader) (err error) {
	for i := 0; i < len(q) && err == nil; i++ {
		q[i].want, err = q[i].ask(ctx, r)
	}
	return err
}

// set requires that each read gives the right answer, or an error of the excused kind.
func (q quiz) set(ctx context.Context, r reader, excused error) error {
	for _, question := range q {
		got, err := question.ask(ctx, r)
		if err == nil && !sameHits(got, question.want) {
			return fmt.Errorf("%s gave %v, want %v", question.what, got, question.want)
		} else if err != nil && !errors.Is(err, excused) {
			return fmt.Errorf("%s: %w", question.what, err)
		}
	}
	return nil
}

// sameHits goes by no order, since rounding may decide that of scores.
func sameHits(a, b []lsmtest.Hit) bool {
	return len(a) == len(b) && !slices.ContainsFunc(b, func(want lsmtest.Hit) bool {
		return !slices.ContainsFunc(a, func(got lsmtest.Hit) bool {
			return (got.Score == want.Score || math.Abs(got.Score-want.Score) <= 1e-6*math.Abs(want.Score)) && got.Row.Equal(want.Row)
		})
	})
}

// checkStill has a follower catch up by one row at a time. It must see what the writer does,
// and its snapshot from just before what the writer did.
func (a *adapter) checkStill(ctx context.Context, d dice) error {
	s, err := a.goOn(ctx, d, neverLarge)
	if err != nil {
		return err
	}
	follower, err := a.openReadOnly(ctx, a.storage.forFollower(), a.branch)
	if err != nil {
		return err
	}
	q, err := a.newQuiz(ctx, d)
	for i := 0; i < 2 && err == nil; i++ {
		err = s.advanceBy(ctx, follower, q)
	}
	return errors.Join(err, follower.Close())
}

func (s *sequel) advanceBy(ctx context.Context, follower *freshet.DB, q quiz) error {
	past, err := follower.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer past.Close()
	earlier, b := slices.Clone(q), s.batch(1, keyedOps...)
	b.Ops[0].Rows = b.Ops[0].Rows[:1]
	if err = s.write(ctx, b); err == nil && s.d.oneIn(3) {
		err = s.Compact(ctx)
	}
	if err = cmp.Or(err, follower.Refresh(ctx), q.learn(ctx, s.reader)); err != nil {
		return err
	}
	if err := q.set(ctx, s.of(follower), nil); err != nil {
		return fmt.Errorf("on a follower: %w", err)
	}
	if err := earlier.set(ctx, s.of(past), nil); err != nil {
		return fmt.Errorf("on a follower's snapshot from before %v: %w", b, err)
	}
	return nil
}
