package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

// A mover is --move-from. The input has a row's new key in the key's own columns, and in others
// those parts of its present key that differ. A row with a value in none of those is a plain patch.
type mover struct {
	sources []moveSource
	key     []string
}

// A moveSource names the input's column for the present value of a key column.
type moveSource struct{ key, old string }

func (m *mover) given() bool { return len(m.sources) > 0 }

func (m *mover) set(arg string) error {
	key, old, _ := strings.Cut(arg, "=")
	next := moveSource{strings.TrimSpace(key), strings.TrimSpace(old)}
	switch {
	case next.key == "" || next.old == "":
		return errors.New("give a key column and the input's column with its present value, such as id=old_id")
	case slices.ContainsFunc(m.sources, func(s moveSource) bool { return s.key == next.key || s.old == next.old }):
		return errors.New("a column is named twice")
	}
	m.sources = append(m.sources, next)
	return nil
}

// plan returns the columns to read: the table's, and those of the present key.
func (m *mover) plan(spec freshet.TableSpec) (*arrow.Schema, error) {
	m.key = spec.Key
	fields := spec.Schema.Fields()
	for _, s := range m.sources {
		if !slices.Contains(spec.Key, s.key) {
			return nil, fmt.Errorf("--move-from: %q is not in the key, which is %s", s.key, strings.Join(spec.Key, ","))
		}
		if spec.Schema.HasField(s.old) {
			return nil, fmt.Errorf("--move-from: %q is a column of the table, so the present key needs another name", s.old)
		}
		f := fieldOf(spec.Schema, s.key)
		f.Name = s.old
		fields = append(fields, f)
	}
	return arrow.NewSchema(fields, nil), nil
}

// add is an operation.
func (m *mover) add(b *freshet.Batch, t *freshet.Table, in *fileio.Batch) error {
	for row := range int(in.Rows.NumRows()) {
		patch := mapAt(in.Rows, row)
		if from := m.cutFrom(patch); from != nil {
			b.Move(t, from, patch)
		} else {
			b.PatchMaps(t, []map[string]any{patch})
		}
		if bad, ok := errors.AsType[*freshet.RowError](b.Err()); ok {
			bad.Row = row
			return in.Locate(bad)
		} else if b.Err() != nil {
			return fmt.Errorf("%s: %w", in.Where(row), b.Err())
		}
	}
	return nil
}

// cutFrom takes the columns of the present key out of a row, and returns that key, or nil if the row stays.
func (m *mover) cutFrom(row map[string]any) map[string]any {
	from, moves := map[string]any{}, false
	for _, name := range m.key {
		from[name] = row[name]
	}
	for _, s := range m.sources {
		if row[s.old] != nil {
			from[s.key], moves = row[s.old], true
		}
		delete(row, s.old)
	}
	if !moves {
		return nil
	}
	return from
}
