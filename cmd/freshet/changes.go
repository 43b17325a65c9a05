package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

// followInterval is how often --follow looks for new writes.
const followInterval = 250 * time.Millisecond

// feedReader is one run of changes.
type feedReader struct {
	*app
	query      freshet.ChangeQuery
	cursorFile string
	follow     bool
	out        *output
}

func changesCommand(a *app) *cobra.Command {
	r := &feedReader{app: a}
	cmd := &cobra.Command{
		Use:   "changes DB TABLE",
		Short: "Print the upserts and deletes since a cursor",
		Long: `Print the net changes since a cursor: for each key that was written, its live row or a delete, told
apart by the column _op. Without a cursor, it starts with all the rows.

The cursor to go on from follows the rows, on standard error or in --cursor-file.`,
		Example: `  freshet changes data/shop items --cursor-file items.cursor
  freshet changes data/shop items --follow`,
	}
	f := cmd.Flags()
	f.StringVar(&r.query.Since, "since", "", "start after this `CURSOR`")
	f.StringVar(&r.cursorFile, "cursor-file", "", "start after the cursor in this `FILE`, if it exists, and keep the next one there")
	f.BoolVar(&r.follow, "follow", false, "go on printing changes until interrupted")
	addColumnsFlag(cmd, &r.query.Columns)
	r.out = a.addOutputFlags(cmd)
	return doing(cmd, func(ctx context.Context, args []string) error {
		if err := nonEmpty(cmd, "cursor-file"); err != nil {
			return err
		}
		return r.run(ctx, args[0], args[1])
	})
}

func (r *feedReader) run(ctx context.Context, location, name string) error {
	r.query.Columns = trimmed(r.query.Columns)
	opts := readOnly()
	if r.follow {
		opts = []freshet.Option{freshet.WithReadOnly(), freshet.WithRefreshInterval(followInterval)}
		if r.out.format == fileio.Parquet {
			return usagef("Parquet cannot be read before its end, so it cannot be followed")
		}
	}
	if r.cursorFile != "" && r.query.Since == "" {
		saved, err := os.ReadFile(r.cursorFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		r.query.Since = strings.TrimSpace(string(saved))
	}
	return r.usingTable(ctx, location, name, opts, func(t table) error {
		feed, err := t.Changes(ctx, r.query)
		if err != nil {
			return err
		}
		if r.follow {
			return r.out.rows(feed.Schema(), func(w *fileio.Writer) error { return r.tail(ctx, t, feed, w) })
		}
		if err := r.out.stream(feed); err != nil {
			return err
		}
		return r.save(feed.Cursor())
	})
}

// tail prints one feed after another. An interrupt between two of them is its normal end.
func (r *feedReader) tail(ctx context.Context, t table, feed *freshet.Feed, w *fileio.Writer) error {
	for schema := feed.Schema(); schema.Equal(feed.Schema()); {
		err := drain(w, feed)
		feed.Release()
		if err == nil {
			err = w.Flush()
		}
		if err == nil {
			err = r.save(feed.Cursor())
		}
		if err != nil {
			return err
		}
		r.query.Since, r.query.Wait = feed.Cursor(), true
		if feed, err = t.Changes(ctx, r.query); errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
	}
	feed.Release()
	return fmt.Errorf("the columns of table %q have changed; go on from the last cursor", t.Name())
}

// save hands over a cursor, after the rows before it. A crash leaves the old one or the new.
func (r *feedReader) save(cursor string) error {
	if r.cursorFile == "" {
		r.stderr.say("cursor: %s", cursor)
		return nil
	}
	f, err := os.Create(r.cursorFile + ".tmp")
	if err == nil {
		_, err = fmt.Fprintln(f, cursor)
		err = errors.Join(err, f.Sync(), f.Close())
	}
	if err == nil {
		err = os.Rename(f.Name(), r.cursorFile)
	}
	if err != nil {
		return fmt.Errorf("saving the cursor %s: %w", cursor, err)
	}
	return nil
}
