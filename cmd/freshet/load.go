package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

// An operation adds to a write what some rows of the input stand for. Its error says where they are.
type operation func(b *freshet.Batch, t *freshet.Table, in *fileio.Batch) error

// plain returns the operation that gives the rows, as they are, to Upsert, Patch or Delete.
func plain(add func(*freshet.Batch, *freshet.Table, arrow.RecordBatch)) operation {
	return func(b *freshet.Batch, t *freshet.Table, in *fileio.Batch) error {
		add(b, t, in.Rows)
		return in.Locate(b.Err())
	}
}

// A loader writes the batches of an input to a table, and keeps count of what is durable.
type loader struct {
	table table
	add   operation
	// finish, if set, adds what add has held back for the end of the input.
	finish func(*freshet.Batch, *freshet.Table)
	// prepare, if set, runs once before any write. It may give the loader its table, and add to
	// pending. It sees the first batch, or nil if there is none.
	prepare func(first *fileio.Batch) error
	// check, if set, may refuse a batch.
	check func(*fileio.Batch) error
	// offset, if given, makes the whole input one write. That is held in memory, unless it is atomic.
	offset offsetFlag
	// atomic makes the whole input a bulk write, which whoever sets it must close.
	atomic bool
	bulk   *freshet.Bulk

	pending freshet.Batch

	read, written extent
	result        freshet.Result
}

// An extent is the first rows of an input.
type extent struct {
	rows int64
	last string // the place of the last of them
}

// load writes every batch. An error says what was written before it.
func (l *loader) load(ctx context.Context, batches iter.Seq2[*fileio.Batch, error]) error {
	if err := l.each(ctx, batches); err != nil {
		return l.failed(err)
	}
	return nil
}

// failed adds to an error what has been written.
func (l *loader) failed(err error) error {
	written := "nothing was written"
	if l.written.rows == 1 {
		written = fmt.Sprintf("only the row at %s was written", l.written.last)
	} else if l.written.rows > 1 {
		written = fmt.Sprintf("the %s up to and including %s were written, and none after", plural(l.written.rows, "row"), l.written.last)
	}
	if errors.Is(err, freshet.ErrUnknownOutcome) && l.read != l.written {
		written += fmt.Sprintf(", except perhaps all those up to %s", l.read.last)
	}
	return fmt.Errorf("%w; %s", err, written)
}

func (l *loader) each(ctx context.Context, batches iter.Seq2[*fileio.Batch, error]) error {
	for batch, err := range batches {
		if err == nil {
			err = l.take(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	if err := l.begin(ctx, nil); err != nil {
		return err
	}
	if l.finish != nil {
		l.finish(&l.pending, l.table.Table)
	}
	if l.offset.source != "" {
		l.pending.Advance(l.offset.source, l.offset.from, l.offset.to)
	} else if !l.atomic {
		return nil
	}
	return l.commit(ctx)
}

// take writes a batch, or keeps it for the one write at the end.
func (l *loader) take(ctx context.Context, batch *fileio.Batch) error {
	if l.check != nil {
		if err := l.check(batch); err != nil {
			return err
		}
	}
	if err := l.begin(ctx, batch); err != nil {
		return err
	}
	if err := l.add(&l.pending, l.table.Table, batch); err != nil {
		return err
	}
	l.read = extent{l.read.rows + batch.Rows.NumRows(), endOf(batch)}
	switch {
	case l.atomic:
		return l.stage(ctx)
	case l.offset.source != "":
		return l.offset.hold(batch)
	default:
		return l.commit(ctx)
	}
}

// begin does what must precede the first write, unless that is done.
func (l *loader) begin(ctx context.Context, first *fileio.Batch) (err error) {
	if prepare := l.prepare; prepare != nil {
		l.prepare = nil
		err = prepare(first)
	}
	if err == nil && l.atomic && l.bulk == nil {
		l.bulk, err = l.table.db.Bulk(ctx)
	}
	return err
}

// stage moves what is pending to the bulk write.
func (l *loader) stage(ctx context.Context) error {
	defer l.pending.Reset()
	return l.bulk.Write(ctx, &l.pending)
}

// commit makes all that has been read durable.
func (l *loader) commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A write under way is seen through, so that after an interrupt it is known what was written.
	result, err := l.write(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	l.written = l.read
	l.result.Duplicate = result.Duplicate
	l.result.Late += result.Late
	l.result.Missing += result.Missing
	l.result.Deleted += result.Deleted
	return nil
}

func (l *loader) write(ctx context.Context) (freshet.Result, error) {
	if !l.atomic {
		defer l.pending.Reset()
		return l.table.db.Write(ctx, &l.pending)
	}
	if err := l.stage(ctx); err != nil {
		return freshet.Result{}, err
	}
	return l.bulk.Commit(ctx)
}

func endOf(batch *fileio.Batch) string { return batch.Where(int(batch.Rows.NumRows()) - 1) }

// summary says what became of the input, such as "items: wrote 3 rows".
func (l *loader) summary(verb, noun string) string {
	if l.result.Duplicate {
		return fmt.Sprintf("%s: wrote nothing, since %s has already reached %d", l.table.Name(), l.offset.source, l.offset.to)
	}
	text := fmt.Sprintf("%s: %s %s", l.table.Name(), verb, plural(l.written.rows-int64(l.result.Late+l.result.Missing), noun))
	if l.result.Deleted > 0 {
		text += fmt.Sprintf("; deleted %s", plural(l.result.Deleted, "row"))
	}
	if l.result.Late > 0 {
		text += fmt.Sprintf("; skipped %s", plural(l.result.Late, "late "+noun))
	}
	if l.result.Missing > 0 {
		text += fmt.Sprintf("; skipped %s", plural(l.result.Missing, "absent key"))
	}
	return text
}
