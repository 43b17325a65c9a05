package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
	"github.com/freshet-db/freshet/scan"
)

// A condition is --if or --if-absent: what each key of the input must have in the table as it was.
//
// Within the bulk write it would see the input's earlier rows, and a key that comes twice would
// fail itself. So each batch is tested by a write of its own, which changes nothing. The answer holds
// until the commit, since the command is the only writer, and one that has been replaced cannot commit.
type condition struct {
	filter string
	args   []any
	absent bool

	table table // as it was, or none if it is new
	key   []string
}

func (c *condition) given() bool { return c.filter != "" || c.absent }

func (g *ingestion) planCondition(ctx context.Context) error {
	c := &g.condition
	c.table, c.key = g.table, g.spec.Key
	if _, err := scan.Compile(cmp.Or(c.table.spec.Schema, g.spec.Schema), c.filter, c.args...); err != nil {
		return fmt.Errorf("--if: %w", err)
	}
	// A job that is run again would fail by its own rows, where it should do nothing.
	duplicate, err := g.offset.reached(ctx, g.db)
	if !duplicate {
		g.check = func(in *fileio.Batch) error { return c.test(ctx, in) }
	}
	return err
}

// test returns an error that names a key of a batch for which the condition does not hold.
func (c *condition) test(ctx context.Context, in *fileio.Batch) error {
	keys := project(in.Rows, c.key)
	if c.table.Table == nil {
		if c.absent {
			return nil
		}
		return c.failure(in, keys, 0, false)
	}
	var b freshet.Batch
	if c.absent {
		b.RequireAbsent(c.table.Table, keys)
	} else {
		b.Require(c.table.Table, keys, c.filter, c.args...)
	}
	_, err := c.table.db.Write(ctx, &b)
	failed, ok := errors.AsType[*freshet.ConditionError](err)
	if !ok {
		return in.Locate(err)
	}
	_, exists, getErr := c.table.Get(ctx, failed.Key...)
	for row := range int(keys.NumRows()) {
		if getErr == nil && reflect.DeepEqual(valuesAt(keys, row), failed.Key) {
			return c.failure(in, keys, row, exists)
		}
	}
	return err
}

func (c *condition) failure(in *fileio.Batch, keys arrow.RecordBatch, row int, exists bool) error {
	cause := "has no row, and --if needs one"
	if c.absent {
		cause = "already has a row"
	} else if exists {
		cause = fmt.Sprintf("has a row that fails --if %q", c.filter)
	}
	return fmt.Errorf("%s: key %s %s", in.Where(row), spellRow(keys, row), cause)
}
