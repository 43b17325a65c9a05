package settle

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/internal/types/temporal"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// A Step is an operation that has been checked against its table. Its Where and Args are the
// filter that it applies, whatever its kind, and its Key is encoded under its Change's definition.
type Step struct {
	Op
	// Change is what it would write if nothing were stored.
	Change record.Change

	ahead *finding // if its filter has been rehearsed
}

// Prepare checks the step against a definition, and sets its change. It reuses the memory of the last one.
func (s *Step) Prepare(def *schema.Table, hasher pkhash.Hasher, now func() time.Time) (err error) {
	c := &s.Change
	*c = record.Change{Table: s.Table.ID, Def: def, Keys: c.Keys}
	c.Keys.Reset()
	if s.Kind == Expire {
		s.Where, s.Args = expired(def, cmp.Or(s.Until, now()))
	}
	if !s.Keyed() {
		return nil
	}
	if c.Cols, err = s.bind(def); err != nil {
		return err
	}
	c.SetKeys(hasher, c.Cols)
	if s.Key != nil && s.Def != def {
		key, ok := s.Def.KeyUnder(nil, s.Key, def)
		if !ok {
			return errs.Invalid("operation %d has a key that is too wide for table %q", s.Number, def.Name)
		}
		s.Key, s.Def = key, def
	}
	switch s.Kind {
	case Delete:
		c.SetDeletes(c.Cols, now())
	case Replace:
		return s.prepareGroup()
	}
	return nil
}

// expired returns a filter for the rows of a table that have expired.
func expired(def *schema.Table, now time.Time) (where string, args []any) {
	col := def.ExpiresBy()
	if col < 0 {
		return "FALSE", nil
	}
	f := def.Fields[col]
	return quote(f.Name) + " <= ?", []any{temporal.Instant(def.Cutoff(now).Ticks, temporal.Tick(f.Type))}
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// prepareGroup holds the rows of a Replace to its prefix and rank, and makes its filter.
func (s *Step) prepareGroup() (err error) {
	c, def := &s.Change, s.Change.Def
	for row := range c.Keys.Len() {
		fault := &errs.RowError{Table: def.Name, Op: s.Number, Row: row}
		switch {
		case !bytes.HasPrefix(c.Keys.Key(row), s.Key):
			fault.Column, fault.Err = def.Fields[def.Key[0]].Name, errors.New("its key is not under the prefix that is replaced")
		case def.OrderBy >= 0 && column.Rank(c.Cols[def.OrderBy], row) != s.Rank:
			fault.Column, fault.Err = def.Fields[def.OrderBy].Name, errors.New("its ordering value is not that of its group")
		default:
			continue
		}
		return fault
	}
	s.Args, err = def.KeyValues(s.Key)
	terms := make([]string, len(s.Args))
	for k := range terms {
		terms[k] = quote(def.Fields[def.Key[k]].Name) + " = ?"
	}
	s.Where = strings.Join(terms, " AND ")
	return err
}

// CheckFilter returns what is wrong with the filter that a user has given a prepared step.
func (s *Step) CheckFilter() (err error) {
	switch {
	case s.Kind == Require:
		_, err = s.condition()
	case s.Kind != DeleteWhere:
	case strings.TrimSpace(s.Where) == "":
		err = errs.Invalid("operation %d deletes by an empty filter; truncate the table to delete every row", s.Number)
	default:
		_, err = scan.Compile(snapshot.SchemaOf(s.Change.Def), s.Where, s.Args...)
	}
	return err
}

// NamesRowIDs reports whether the step's filter does. An excerpt has other ids than its table.
func (s *Step) NamesRowIDs() bool {
	if s.Kind != DeleteWhere {
		return false
	}
	f, _ := scan.Compile(snapshot.SchemaOf(s.Change.Def), s.Where, s.Args...) // its use reports any error
	return slices.Contains(f.Columns(), len(s.Change.Def.Fields))
}

// Independent reports whether the step's change is its effect, whatever is stored.
func (s *Step) Independent() bool {
	return (s.Kind == Upsert || s.Kind == Delete) && s.Change.Def.OrderBy < 0
}

// scans reports whether the step deletes the rows that pass its filter.
func (s *Step) scans() bool { return s.Kind == DeleteWhere || s.Kind == Expire || s.Kind == Replace }

// Size returns the bytes that the step is sure to write, if it wins.
func (s *Step) Size() int {
	if s.Kind == Upsert || s.Kind == Delete || s.Kind == Replace {
		return s.Change.Size()
	}
	return 0
}

// Columns returns those of a keyed step's rows that it uses, as [schema.Table.Bind] does.
func (s *Step) Columns() ([]arrow.ArrayData, error) {
	if s.Change.Cols != nil {
		return s.Change.Cols, nil
	}
	return s.bind(s.Change.Def)
}

// reads returns the keys that the step looks up, and the columns that it needs of their rows.
func (s *Step) reads(hasher pkhash.Hasher, keys *pkhash.Keys) (cols []int, _ error) {
	def := s.Change.Def
	if s.Independent() || !s.Keyed() || s.Kind == Replace && def.OrderBy < 0 {
		return nil, nil
	}
	for k := range s.Change.Keys.Len() {
		keys.Add(s.Change.Keys.Key(k), s.Change.Keys.Hash(k))
	}
	if s.Key != nil {
		keys.Add(s.Key, hasher.Sum(s.Key))
	}
	switch cols = judged(def); s.Kind {
	case Patch, Move:
		cols = append(cols, absent(&s.Change)...)
	case Require:
		f, err := s.condition()
		return append(cols, f.Columns()...), err
	}
	return cols, nil
}

// Pending has the definitions that a write has given tables so far, and nil for those that it has dropped.
type Pending map[uint64]*schema.Table

// Def returns the definition that a table has after those changes to a layout.
func (p Pending) Def(l *snapshot.Layout, ref snapshot.TableRef) (*schema.Table, error) {
	def, changed := p[ref.ID]
	if !changed {
		at, err := ref.In(l)
		if err != nil {
			return nil, err
		}
		return l.Tables[at].Def, nil
	}
	if def == nil {
		return nil, errs.New(errs.ErrNotFound, "table %q is dropped earlier in the same write", ref.Name)
	}
	return def, nil
}

// Define checks a Define against the layout and the changes so far, and adds it to those.
func (p Pending) Define(l *snapshot.Layout, op Op) error {
	def, err := p.Def(l, op.Table)
	if err != nil && op.Def != nil {
		return err
	}
	if !def.Equal(op.Def) {
		return errs.New(errs.ErrConflict, "table %q has been altered or created since operation %d was added to its batch; nothing was written", op.Table.Name, op.Number)
	}
	if p[op.Table.ID] = op.Next; op.Next == nil {
		return nil
	}
	at, err := l.Named(op.Next.Name)
	taken := err == nil
	if taken {
		_, changed := p[l.Tables[at].ID]
		taken = !changed
	}
	for id, other := range p {
		taken = taken || id != op.Table.ID && other != nil && other.Name == op.Next.Name
	}
	if taken {
		return errs.New(errs.ErrConflict, "there already is a table %q; nothing was written", op.Next.Name)
	}
	return nil
}
