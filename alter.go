package freshet

import (
	"cmp"
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/internal/engine/settle"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Change is one step of [Table.Alter].
type Change struct{ change schema.Change }

// AddColumn adds a column, which is nullable. The stored rows show NULL, or the value of a
// [SetDefault] in the same Alter.
func AddColumn(field arrow.Field) Change { return Change{schema.AddColumn(field)} }

// DropColumn removes a column and its indexes. Its values never show again, even
// under a new column of the same name.
func DropColumn(name string) Change { return Change{schema.DropColumn(name)} }

// RenameColumn gives a column another name.
func RenameColumn(from, to string) Change { return Change{schema.RenameColumn(from, to)} }

// WidenColumn gives a column a type that holds every value of its present one.
func WidenColumn(name string, to arrow.DataType) Change { return Change{schema.WidenColumn(name, to)} }

// AllowNull makes a column nullable.
func AllowNull(column string) Change { return Change{schema.AllowNull(column)} }

// SetDefault changes a column's entry in [TableSpec.Defaults], or for nil removes it. Stored rows keep their values.
func SetDefault(column string, value any) Change { return Change{schema.SetDefault(column, value)} }

// SetExpiry changes [TableSpec.Expiry]. Rows that have expired stay gone.
func SetExpiry(e Expiry) Change { return Change{schema.SetExpiry(schema.ExpirySpec(e))} }

// RenameTable gives the table a name that no other has. Its handles and cursors stay valid. To a
// merge of branches, one table is dropped and another created.
func RenameTable(name string) Change { return Change{schema.Rename(name)} }

// Conform makes the changes of [TableSpec.Evolve], and also those that lose something: it drops the
// columns and defaults that spec lacks, and takes its expiry. It is for a mirror.
// A difference that no change mends is [ErrConflict].
func Conform(spec TableSpec) Change { return Change{schema.Evolve(spec.internal(), true)} }

// AddIndex adds an index, which is built in the background.
func AddIndex(index Index) Change { return Change{schema.AddIndex(index.spec)} }

// DropIndex removes the index of the given one's kind and column.
func DropIndex(index Index) Change { return Change{schema.DropIndex(index.spec)} }

// SetKeepDeletes changes [TableSpec.KeepDeletes].
func SetKeepDeletes(d time.Duration) Change { return Change{schema.SetKeepDeletes(d)} }

// SetZstd changes [TableSpec.Zstd], for the generations that are written from now on.
func SetZstd(on bool) Change { return Change{schema.SetZstd(on)} }

// Alter applies changes to the table's definition, in order, all or none. It
// flushes the memtables, and rewrites no stored data. Key and ordering columns
// can only be renamed and widened.
func (t *Table) Alter(ctx context.Context, changes ...Change) error {
	if err := t.writable(); err != nil {
		return err
	}
	return t.db.asWriter(func(w *engine.Writer) error { return w.Alter(ctx, t.ref, changesOf(changes)) })
}

func changesOf(changes []Change) []schema.Change {
	list := make([]schema.Change, len(changes))
	for i, c := range changes {
		list[i] = c.change
	}
	return list
}

// CreateTable adds the creation of a table in db, whose name must be free. Like [Batch.Alter] and
// [Batch.DropTable], it takes effect in call order and atomically with the rest of the batch. Such a
// batch needs format 2, and flushes the memtables.
//
// The table that it returns is for the later operations of this batch or [Bulk], and for any use once
// that is written. It is nil if the batch has an error.
func (b *Batch) CreateTable(db *DB, name string, spec TableSpec) *Table {
	def, err := schema.New(name, spec.internal())
	if db == nil {
		err = errs.Invalid("operation %d has a nil database", b.calls)
	}
	if b.err = cmp.Or(b.err, err); b.err != nil {
		return nil
	}
	t := &Table{db: db, ref: snapshot.TableRef{ID: manifest.NewNumber(), Name: name}, pending: def}
	b.call(t, func(*schema.Table) error { return b.define(t, nil, def) })
	return t
}

// Alter adds a [Table.Alter]. The batch's later operations see the changes, and if the table is
// altered by another before the batch is written, that is [ErrConflict]. Changes that leave the table
// as it is add nothing.
//
// It returns the table with the changes, as [FromStructs] and the later batches of a [Bulk] need it, or
// nil if the batch has an error.
func (b *Batch) Alter(t *Table, changes ...Change) (altered *Table) {
	b.call(t, func(def *schema.Table) error {
		next, err := def.Alter(changesOf(changes)...)
		if err != nil {
			return err
		}
		if next.Same(def) {
			next = def
		}
		altered = &Table{db: t.db, ref: snapshot.TableRef{ID: t.ref.ID, Name: next.Name}, pending: next}
		if next == def {
			return nil
		}
		return b.define(t, def, next)
	})
	return altered
}

// DropTable adds a [DB.DropTable].
func (b *Batch) DropTable(t *Table) {
	b.call(t, func(def *schema.Table) error { return b.define(t, def, nil) })
}

func (b *Batch) define(t *Table, def, next *schema.Table) error {
	if b.pending == nil {
		b.pending = settle.Pending{}
	}
	b.pending[t.ref.ID] = next
	for _, op := range settle.Redefinition(def, next) {
		if err := b.push(t, def, op); err != nil {
			return err
		}
	}
	return nil
}
