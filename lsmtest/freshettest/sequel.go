package freshettest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest"
)

// A sequel goes on from where a script has ended, with what the kit has no step for. It writes
// to the script's own tables, and keeps a model of them. Its writer does no background work.
type sequel struct {
	*adapter
	d      dice
	tables []lsmtest.Table
	model  *lsmtest.Model
	named  int
	// large, if set, is called after each pass of a large change.
	large func(passes int)
}

// sequelSource is moved by a sequel's writes, so that even one which changes no row shows.
const sequelSource = "sequel"

// brief reports whether a sequel can read every row many times over.
func (a *adapter) brief() bool {
	tables := a.db.Stats().Tables
	return len(tables) > 0 && !slices.ContainsFunc(tables, func(t freshet.TableStats) bool { return t.Rows > 100 || t.Generations > 12 })
}

// neverLarge is more keys than a sequel has.
const neverLarge = 1 << 16

// goOn starts a sequel. Its bulk writes are large, and so is a filter or a merge that changes
// more than largeKeys keys. Nothing else is.
func (a *adapter) goOn(ctx context.Context, d dice, largeKeys int) (*sequel, error) {
	s, thresholds := &sequel{adapter: a, d: d}, *a.core.Config.Sizes
	thresholds.LargeKeys, thresholds.LargeBytes, thresholds.DraftBytes = largeKeys, sizes.Default().LargeBytes, pick[int64](d, 1, 60, 300)
	a.buffered, a.tuning = false, func(c *engine.Config) {
		c.Manual, c.Sizes, c.MemoryBudget, c.MemtableSize = true, &thresholds, 0, 0
		c.Large = func(passes int) {
			if s.large != nil {
				s.large(passes)
			}
		}
	}
	if err := a.Reopen(ctx); err != nil {
		return nil, err
	}
	var live lsmtest.Batch
	for _, name := range a.db.Tables() {
		t, rows, err := s.adoptTable(ctx, name)
		if err != nil {
			return nil, err
		}
		if s.tables = append(s.tables, t); len(rows) > 0 {
			live.Ops = append(live.Ops, lsmtest.Op{Kind: lsmtest.OpUpsert, Table: name, Rows: rows})
		}
	}
	var err error
	if s.model, err = lsmtest.NewModel(s.tables...); err == nil {
		s.model, _, err = s.model.Apply(live)
	}
	if err == nil {
		err = s.forgetOrder(ctx)
	}
	return s, err
}

// adoptTable returns a table for the model, and its rows.
func (s *sequel) adoptTable(ctx context.Context, name string) (lsmtest.Table, []lsmtest.Row, error) {
	t, err := s.Describe(ctx, name)
	if err != nil {
		return t, nil, err
	}
	rows, err := from(s.reader, name, func(stored *freshet.Table) ([]lsmtest.Row, error) {
		for i, f := range stored.Schema().Fields() {
			c := &t.Columns[i]
			c.NotNull = !f.Nullable && c.Name != t.OrderBy && !slices.Contains(t.Key, c.Name)
		}
		if t.Lifetime != (lsmtest.Lifetime{}) { // the model's clock starts anew
			t.Lifetime = lsmtest.Lifetime{}
			if err := stored.Alter(ctx, freshet.SetExpiry(freshet.Expiry{})); err != nil {
				return nil, err
			}
		}
		if spec, _ := stored.Spec(); t.OrderBy != "" && spec.KeepDeletes != forEver {
			if err := stored.Alter(ctx, freshet.SetKeepDeletes(forEver)); err != nil {
				return nil, err
			}
		}
		return drain(stored.Scan(ctx, freshet.Query{}))
	})
	return t, rows, err
}

// forgetOrder fills anew each table whose deletes hold off late rows, since the model does not know them.
func (s *sequel) forgetOrder(ctx context.Context) error {
	var b lsmtest.Batch
	for _, t := range s.tables {
		if t.OrderBy != "" {
			b.Ops = append(b.Ops, s.op(t, lsmtest.OpTruncate))
		}
		b.Ops = append(b.Ops, s.op(t, lsmtest.OpUpsert), s.op(t, lsmtest.OpUpsert))
	}
	return s.write(ctx, b)
}

// The kinds of operation, the commoner ones more than once.
var (
	plainOps = []lsmtest.OpKind{lsmtest.OpUpsert, lsmtest.OpUpsert, lsmtest.OpDelete}
	keyedOps = append(slices.Clip(plainOps), lsmtest.OpPatch)
	allOps   = slices.Concat(keyedOps, keyedOps, []lsmtest.OpKind{lsmtest.OpDeleteWhere, lsmtest.OpDeleteWhere, lsmtest.OpDeleteWhere, lsmtest.OpTruncate})
)

// op draws an operation of one of some kinds.
func (s *sequel) op(t lsmtest.Table, kinds ...lsmtest.OpKind) lsmtest.Op {
	op := lsmtest.Op{Kind: pick(s.d, kinds...), Table: t.Name}
	switch op.Kind {
	case lsmtest.OpTruncate:
		return op
	case lsmtest.OpDeleteWhere:
		op.Where = s.filter(t)
		return op
	}
	for batches := lsmtest.Batches(t, lsmtest.Patch); ; {
		for _, drawn := range batches.Example(int(s.d.Int32())).Ops {
			if drawn.Kind == op.Kind {
				return drawn
			}
		}
	}
}

// filter prefers one that some row passes.
func (s *sequel) filter(t lsmtest.Table) (f *lsmtest.Filter) {
	for range 4 {
		if f = lsmtest.Filters(t).Example(int(s.d.Int32())); len(s.model.Scan(lsmtest.Query{Table: t.Name, Where: f})) > 0 {
			break
		}
	}
	return f
}

// batch draws up to n operations, on any tables.
func (s *sequel) batch(n int, kinds ...lsmtest.OpKind) (b lsmtest.Batch) {
	for range 1 + s.d.IntN(n) {
		b.Ops = append(b.Ops, s.op(pick(s.d, s.tables...), kinds...))
	}
	return b
}

// advancing returns b with a move of the sequel's source.
func (s *sequel) advancing(b lsmtest.Batch, by int64) lsmtest.Batch {
	at := s.model.Offsets()[sequelSource]
	b.Advances = []lsmtest.Advance{{Source: sequelSource, From: at, To: at + by}}
	return b
}

func (s *sequel) write(ctx context.Context, b lsmtest.Batch) error {
	result, err := s.writeBatch(ctx, s.db, b)
	return s.judge(b, result, err)
}

// judge gives the model a batch that has just been written, and compares the outcomes.
func (s *sequel) judge(b lsmtest.Batch, got freshet.Result, err error) error {
	next, result, refusal := s.model.Apply(b)
	switch {
	case errors.Is(refusal, lsmtest.ErrConflict):
		return refused(fmt.Sprintf("the write %v", b), err, freshet.ErrConflict)
	case err != nil || refusal != nil:
		return fmt.Errorf("the write %v: %w", b, cmp.Or(refusal, err))
	}
	want := freshet.Result{Duplicate: result.Duplicate, Late: result.Late, Missing: result.Missing}
	for i, m := 0, s.model; i < len(b.Ops) && !want.Duplicate; i++ {
		if op := b.Ops[i]; op.Rows == nil {
			want.Deleted += len(m.Scan(lsmtest.Query{Table: op.Table, Where: op.Where}))
		}
		m, _, _ = m.Apply(lsmtest.Batch{Ops: b.Ops[i : i+1]}) // the whole was valid
	}
	if s.model = next; got != want {
		return fmt.Errorf("the write %v gave %+v, want %+v", b, got, want)
	}
	return nil
}

func (s *sequel) newName() string {
	s.named++
	return fmt.Sprint("sequel ", s.named)
}

// A fork is a branch that a sequel has made and written to.
type fork struct {
	name         string
	base, source *lsmtest.Model
}

func (s *sequel) fork(ctx context.Context) (fork, error) {
	f := fork{name: s.newName(), base: s.model}
	b := s.batch(6, allOps...)
	var err error
	if f.source, _, err = f.base.Apply(b); err == nil {
		err = s.db.CreateBranch(ctx, f.name)
	}
	if err != nil {
		return f, err
	}
	return f, s.onBranch(ctx, f.name, func(db *freshet.DB) error {
		_, err := s.writeBatch(ctx, db, b)
		return err
	})
}

// onBranch lends work the writer of another branch.
func (s *sequel) onBranch(ctx context.Context, name string, work func(*freshet.DB) error) error {
	db, err := freshet.OpenStore(ctx, s.storage.store, append(s.options(), s.tuning, freshet.WithBranch(name))...)
	if err != nil {
		return err
	}
	return errors.Join(work(db), db.Close())
}

// holds requires that a database or a snapshot has the rows of a model, and its offset.
func (s *sequel) holds(ctx context.Context, c catalog, m *lsmtest.Model) error {
	for _, t := range s.tables {
		if err := s.of(c).checkScan(ctx, t, nil, m); err != nil {
			return err
		}
	}
	offsets, err := c.Offsets(ctx)
	if got, want := offsets[sequelSource], m.Offsets()[sequelSource]; err == nil && got != want {
		return fmt.Errorf("the offset is %d, want %d", got, want)
	}
	return err
}

func (r reader) checkScan(ctx context.Context, t lsmtest.Table, where *lsmtest.Filter, m *lsmtest.Model) error {
	q := lsmtest.Query{Table: t.Name, Where: where}
	got, err := r.Scan(ctx, q)
	if want := m.Scan(q); err == nil && (len(got) != len(want) || !maps.EqualFunc(byKey(t, got), byKey(t, want), lsmtest.Row.Equal)) {
		return fmt.Errorf("a scan of table %s by the filter (%v) gave %v, want %v", t.Name, where, got, want)
	}
	return err
}

func byKey(t lsmtest.Table, rows []lsmtest.Row) map[string]lsmtest.Row {
	keyed := make(map[string]lsmtest.Row, len(rows))
	for _, row := range rows {
		keyed[t.KeyOf(row)] = row
	}
	return keyed
}
