package lake

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// The columns that are not stored.
var (
	fileField     = arrow.Field{Name: "_file", Type: arrow.BinaryTypes.String}
	rowField      = arrow.Field{Name: "_row", Type: arrow.PrimitiveTypes.Int64}
	queryField    = arrow.Field{Name: "_query", Type: arrow.PrimitiveTypes.Int64}
	distanceField = arrow.Field{Name: "_distance", Type: arrow.PrimitiveTypes.Float32}
)

// A snapshot is a table at one moment.
type snapshot struct {
	gate.Refs // of its open files
	table     *Table
	log       *delta.Snapshot // nil for plain Parquet
	files     []*dataFile     // ordered by name
	fields    []arrow.Field   // the table's own, then _file and _row unless it has their names
	stored    int             // how many are its own
}

// A dataFile is a Parquet file of a snapshot.
type dataFile struct {
	store.Object
	index      int                   // among the snapshot's files
	stamp      string                // changes when the content does
	partitions map[int]arrow.Array   // one value for a column
	vector     *delta.DeletionVector // nil if no row is deleted

	reader  budget.Slot[*pqfile.File]
	deleted budget.Slot[*roaring.Bitmap]
}

func (t *Table) newSnapshot(fields []arrow.Field, files []*dataFile) *snapshot {
	s := &snapshot{table: t, files: files, fields: fields, stored: len(fields)}
	for i, f := range files {
		f.index = i
	}
	for _, f := range []arrow.Field{fileField, rowField} {
		if fieldIndex(fields, f.Name) < 0 {
			s.fields = append(s.fields, f)
		}
	}
	return s
}

// release drops a use. A failure to unmap is no concern of a reader that is done.
func (s *snapshot) release() { _ = s.close() }

// close drops a use, and after the last closes the files. A nil snapshot has none.
func (s *snapshot) close() (err error) {
	if s == nil || !s.Drop() {
		return nil
	}
	for _, f := range s.files {
		if r := f.reader.Peek(); r != nil {
			err = errors.Join(err, (*r).Close())
		}
	}
	return err
}

func (t *Table) loadDelta(log *delta.Snapshot) (*snapshot, error) {
	fields, err := log.Metadata.Fields()
	if err != nil {
		return nil, err
	}
	files := make([]*dataFile, len(log.Files))
	for i, f := range log.Files {
		// The protocol forbids changing a data file.
		files[i] = &dataFile{Object: store.Object{Name: f.Name, Size: f.Size}, stamp: fmt.Sprint(f.Size, " in ", log.Metadata.ID), vector: f.DeletionVector}
		for _, name := range log.Metadata.PartitionColumns {
			col := schema.FindField(fields, name)
			if col < 0 {
				return nil, errs.Corrupt("the Delta log", "the partition column %q is not in the schema", name)
			}
			if err := files[i].setPartition(col, fields[col], f.PartitionValues[name]); err != nil {
				return nil, err
			}
		}
	}
	s := t.newSnapshot(fields, files)
	s.log = log
	return s, nil
}

func (f *dataFile) setPartition(col int, field arrow.Field, text string) (err error) {
	if f.partitions == nil {
		f.partitions = map[int]arrow.Array{}
	}
	if f.partitions[col], err = delta.PartitionValue(field.Type, text); err != nil {
		return fmt.Errorf("%q, column %q: %w", f.Name, field.Name, err)
	}
	return nil
}

func (s *snapshot) isLatest(ctx context.Context) (bool, error) {
	if s.log != nil {
		return s.table.log().IsLatest(ctx, s.log)
	}
	files, err := s.table.listParquet(ctx)
	if errors.Is(err, errHasLog) {
		return false, nil
	}
	return slices.EqualFunc(files, s.files, func(a, b *dataFile) bool { return a.Name == b.Name && a.stamp == b.stamp }), err
}

// file returns the file of a name, or nil.
func (s *snapshot) file(name string) *dataFile {
	i, ok := slices.BinarySearchFunc(s.files, name, func(f *dataFile, name string) int { return strings.Compare(f.Name, name) })
	if !ok {
		return nil
	}
	return s.files[i]
}

// open opens a file for the caller to close.
func (s *snapshot) open(ctx context.Context, f *dataFile) (*pqfile.File, error) {
	r, err := pqfile.Open(ctx, s.table.store, f.Object, &s.table.cache)
	if err == nil && r.Rows() > math.MaxUint32 {
		return nil, errors.Join(errs.Invalid("%q has more than %d rows", f.Name, uint32(math.MaxUint32)), r.Close())
	}
	return r, err
}

// reader returns a file that stays open for as long as the snapshot lives.
func (s *snapshot) reader(ctx context.Context, f *dataFile) (*pqfile.File, error) {
	return f.reader.Load(ctx, nil, func() (*pqfile.File, int, error) {
		r, err := s.open(ctx, f)
		return r, 0, err
	})
}

// deleted returns a file's deletion vector, which is shared.
func (s *snapshot) deleted(ctx context.Context, f *dataFile) (*roaring.Bitmap, error) {
	return f.deleted.Load(ctx, nil, func() (*roaring.Bitmap, int, error) {
		rows, err := s.table.log().Deleted(ctx, f.Name, f.vector)
		return rows, 0, err
	})
}

// project finds columns by name. No names stands for the table's own columns.
func (s *snapshot) project(names []string) (columns []int, fields []arrow.Field, err error) {
	if len(names) == 0 {
		for col := range s.stored {
			columns = append(columns, col)
		}
	}
	for _, name := range names {
		col := fieldIndex(s.fields, name)
		if col < 0 {
			return nil, nil, errs.Invalid("the table has no column %q; it has %q", name, fieldNames(s.fields[:s.stored]))
		}
		if slices.Contains(columns, col) {
			return nil, nil, errs.Invalid("column %q is asked for twice", name)
		}
		columns = append(columns, col)
	}
	for _, col := range columns {
		fields = append(fields, s.fields[col])
	}
	return columns, fields, nil
}

func fieldIndex(fields []arrow.Field, name string) int {
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
}

func fieldNames(fields []arrow.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}
