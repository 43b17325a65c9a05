// Package alter reads changes to a table as people type them. The command applies them itself, or sends
// them to a server, so both ends share one spelling.
package alter

import (
	"context"
	"fmt"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
)

// A Request is changes to one table, which apply in order, all or none.
type Request struct {
	Table   string   `json:"table"`
	Changes []Change `json:"changes"`
}

// A Change has one entry: the name of a [Kind], and its argument.
type Change map[string]string

func (c Change) parse() (step, error) {
	for _, kind := range Kinds {
		if arg, ok := c[kind.Name]; ok && len(c) == 1 {
			s, err := kind.parse(arg)
			if err != nil {
				return nil, errs.Invalid("%s: %w", kind.Name, err)
			}
			return s, nil
		}
	}
	return nil, errs.Invalid("a change is one flag of freshet alter with its argument, such as {%q: %q}", "add", "colour=string")
}

// Apply alters the table, and waits for its new indexes.
func (r Request) Apply(ctx context.Context, db *freshet.DB) error {
	t, err := db.Table(r.Table)
	if err != nil {
		return err
	}
	changes := make([]freshet.Change, len(r.Changes))
	for i, c := range r.Changes {
		step, err := c.parse()
		if err != nil {
			return err
		}
		if changes[i], err = step(t, changes[:i]); err != nil {
			return err
		}
	}
	if err := t.Alter(ctx, changes...); err != nil {
		return err
	}
	if err := db.WaitForIndexes(ctx); err != nil {
		return fmt.Errorf("the table is altered, but its indexes are not finished: %w", err)
	}
	return nil
}

// SpecAfter returns the definition that some changes would give a table. It writes nothing.
func SpecAfter(t *freshet.Table, changes ...freshet.Change) (freshet.TableSpec, error) {
	if len(changes) == 0 {
		return t.Spec()
	}
	var trial freshet.Batch
	altered := trial.Alter(t, changes...)
	if err := trial.Err(); err != nil {
		return freshet.TableSpec{}, err
	}
	return altered.Spec()
}
