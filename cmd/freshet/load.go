package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// A loader writes the batches of an input to a table, and keeps count of what is durable.
type loader struct {
	table table
	add   func(*freshet.Batch, *freshet.Table, arrow.RecordBatch) // Upsert, Patch or Delete
	// prepare, if set, runs once before any write, and may give the loader its table. It sees the
	// first batch, or nil if there is none.
	prepare func(first *fileio.Batch) error
	// check, if set, may refuse a batch.
	check func(*fileio.Batch) error
	// offset, if given, makes the whole input one write.
	offset offsetFlag

	pending freshet.Batch
	held    []*fileio.Batch // what pending was made from

	rows   int64  // written
	last   string // the place of the last of them
	result freshet.Result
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
	if l.rows == 1 {
		written = fmt.Sprintf("only the row at %s was written", l.last)
	} else if l.rows > 1 {
		written = fmt.Sprintf("the %s up to and including %s were written, and none after", plural(l.rows, "row"), l.last)
	}
	if errors.Is(err, freshet.ErrUnknownOutcome) && len(l.held) > 0 {
		written += fmt.Sprintf(", except perhaps all those up to %s", endOf(l.held[len(l.held)-1]))
	}
	return fmt.Errorf("%w; %s", err, written)
}

func (l *loader) each(ctx context.Context, batches iter.Seq2[*fileio.Batch, error]) error {
	for batch, err := range batches {
		if err == nil && l.check != nil {
			err = l.check(batch)
		}
		if err == nil {
			err = l.begin(batch)
		}
		if err != nil {
			return err
		}
		l.add(&l.pending, l.table.Table, batch.Rows)
		l.held = append(l.held, batch)
		if l.offset.source != "" {
			if err := l.offset.hold(batch); err != nil {
				return err
			}
		} else if err := l.commit(ctx); err != nil {
			return err
		}
	}
	if err := l.begin(nil); err != nil || l.offset.source == "" {
		return err
	}
	l.pending.Advance(l.offset.source, l.offset.from, l.offset.to)
	return l.commit(ctx)
}

func (l *loader) begin(first *fileio.Batch) error {
	if prepare := l.prepare; prepare != nil {
		l.prepare = nil
		return prepare(first)
	}
	return nil
}

func (l *loader) commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A write under way is seen through, so that after an interrupt it is known what was written.
	result, err := l.table.db.Write(context.WithoutCancel(ctx), &l.pending)
	if bad, ok := errors.AsType[*freshet.RowError](err); ok && bad.Op < len(l.held) {
		return l.held[bad.Op].Locate(err)
	} else if err != nil {
		return err
	}
	for _, batch := range l.held {
		l.rows, l.last = l.rows+batch.Rows.NumRows(), endOf(batch)
	}
	l.result.Duplicate = result.Duplicate
	l.result.Late += result.Late
	l.result.Missing += result.Missing
	l.pending, l.held = freshet.Batch{}, nil
	return nil
}

func endOf(batch *fileio.Batch) string { return batch.Where(int(batch.Rows.NumRows()) - 1) }

// summary says what became of the input, such as "items: wrote 3 rows".
func (l *loader) summary(verb, noun string) string {
	if l.result.Duplicate {
		return fmt.Sprintf("%s: wrote nothing, since %s has already reached %d", l.table.Name(), l.offset.source, l.offset.to)
	}
	text := fmt.Sprintf("%s: %s %s", l.table.Name(), verb, plural(l.rows-int64(l.result.Late+l.result.Missing), noun))
	if l.result.Late > 0 {
		text += fmt.Sprintf("; skipped %s", plural(l.result.Late, "late "+noun))
	}
	if l.result.Missing > 0 {
		text += fmt.Sprintf("; skipped %s", plural(l.result.Missing, "absent key"))
	}
	return text
}

// offsetFlag is SOURCE:FROM:TO.
type offsetFlag struct {
	source   string
	from, to int64
	bytes    int
}

const offsetUsage = "write all the input at once, and only if it moves SOURCE's stored offset from FROM to TO"

var offsetForm = regexp.MustCompile(`^(.+):(-?\d+):(-?\d+)$`)

func (o *offsetFlag) flag() flagValue { return flagValue{kind: "SOURCE:FROM:TO", set: o.set} }

func (o *offsetFlag) set(s string) error {
	m := offsetForm.FindStringSubmatch(s)
	if m == nil {
		return errors.New("give a source and two offsets, such as orders:1000:1042")
	}
	from, fromErr := strconv.ParseInt(m[2], 10, 64)
	to, toErr := strconv.ParseInt(m[3], 10, 64)
	if fromErr != nil || toErr != nil {
		return errors.New("an offset must fit in 64 bits")
	}
	*o = offsetFlag{source: m[1], from: from, to: to}
	return nil
}

// hold refuses an input that is too large for one write, before it has filled the memory.
func (o *offsetFlag) hold(batch *fileio.Batch) error {
	for _, a := range batch.Rows.Columns() {
		o.bytes += column.Size(a.Data(), 0, a.Len())
	}
	if o.bytes > limits.BatchBytes {
		return fmt.Errorf("--offset makes the input one write, which by %s is over the limit of %s", endOf(batch), sizeText(limits.BatchBytes))
	}
	return nil
}
