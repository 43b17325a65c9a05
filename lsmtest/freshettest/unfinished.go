package freshettest

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
)

// The kit reads each answer at once, but Freshet makes its batches when they are asked for.

// Unfinished reads have been started, and are read only after other work. Nothing else
// holds what they read, and they must give the rows that there were.
type unfinished []openRead

type openRead struct {
	array.RecordReader
	what string
	want []lsmtest.Row
}

// start adds a scan of each table, and a feed of each that has a cursor.
func (u *unfinished) start(ctx context.Context, db *freshet.DB, cursors map[string]string) error {
	s, err := db.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	for _, name := range s.Tables() {
		t, err := s.Table(name)
		if err == nil {
			err = u.add("a scan of table "+name, func() (array.RecordReader, error) { return t.Scan(ctx, freshet.Query{}) })
		}
		if since, ok := cursors[name]; ok && err == nil {
			err = u.add("a feed of table "+name, func() (array.RecordReader, error) { return t.Changes(ctx, freshet.ChangeQuery{Since: since}) })
		}
		if err != nil && !errors.Is(err, freshet.ErrExpired) { // the background may just have compacted
			return err
		}
	}
	return nil
}

func (u *unfinished) add(what string, open func() (array.RecordReader, error)) error {
	want, err := drain(open())
	if err != nil {
		return err
	}
	r, err := open()
	if err == nil {
		*u = append(*u, openRead{r, what, want})
	}
	return err
}

func (u *unfinished) finish() (problems error) {
	defer u.abandon()
	for _, r := range *u {
		r.Retain()
		if got, err := drain(r, nil); err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s that was read later: %w", r.what, err))
		} else if !sameRows(got, r.want) {
			problems = errors.Join(problems, fmt.Errorf("%s that was read later gave %v, want %v", r.what, got, r.want))
		}
	}
	return problems
}

func (u *unfinished) abandon() {
	for _, r := range *u {
		r.Release()
	}
	*u = nil
}

// finishReads finishes those that earlier steps have left, unless a fault could strike them.
func (a *adapter) finishReads() error {
	if !a.sound() {
		a.reads.abandon()
	}
	return a.reads.finish()
}
