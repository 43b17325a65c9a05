package memtable

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A Change is a checked batch of upserts or deletes that has not been applied yet. It may
// share memory with the batch that it was made from. Its method
//
//	Append(record []byte) []byte
//
// adds it to a log record, which [Table.Replay] takes. A record may hold several changes.
// A Change's fields belong to the format of that record, and are not for use.
type Change = record.Change

// PrepareUpsert checks rows against the table's columns, which bind by name, and encodes
// their keys. It takes no lock.
func (t *Table) PrepareUpsert(rows arrow.RecordBatch) (*Change, error) {
	return t.prepare(schema.Upsert, rows)
}

// PrepareDelete is PrepareUpsert for the key columns of a batch.
func (t *Table) PrepareDelete(keys arrow.RecordBatch) (*Change, error) {
	return t.prepare(schema.Delete, keys)
}

func (t *Table) prepare(op schema.Op, batch arrow.RecordBatch) (*Change, error) {
	if batch == nil {
		return nil, errs.Invalid("the batch is nil")
	}
	c := &Change{Def: definition.Table(t.def)}
	cols, err := c.Def.Bind(op, batch)
	if err != nil {
		return nil, err
	}
	c.Cols = cols
	c.SetKeys(t.def.Hasher(), cols)
	if op == schema.Delete {
		c.SetDeletes(cols, time.Now())
	}
	return c, nil
}

// Upsert copies rows into the memtable. Of two rows with one key, the later wins.
func (t *Table) Upsert(rows arrow.RecordBatch) error { return t.write(t.PrepareUpsert(rows)) }

// Delete deletes the keys in the key columns of a batch.
func (t *Table) Delete(keys arrow.RecordBatch) error { return t.write(t.PrepareDelete(keys)) }

func (t *Table) write(c *Change, err error) error {
	if err == nil {
		t.Apply(c)
	}
	return err
}

// Replay applies the changes in a log record of a table with the same columns and key.
// If the record does not decode, it applies none of them and returns freshet.ErrCorrupt.
// A record has no checksum of its own: that is the log's job.
func (t *Table) Replay(data []byte) error {
	batch, err := record.Decode(data, t.def.Hasher(), func(id uint64) *schema.Table {
		if id != 0 {
			return nil // it is a database's, whose records are of many tables
		}
		return definition.Table(t.def)
	})
	if err != nil {
		return errs.Corrupt("a log record", "%v", err)
	}
	for i := range batch.Changes {
		t.Apply(&batch.Changes[i])
	}
	return nil
}
