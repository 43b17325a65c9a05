package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/store"
)

// expire forgets the tombstones of the files that were removed before a time.
func (s *Snapshot) expire(before time.Time) {
	maps.DeleteFunc(s.tombstones, func(_ fileKey, r *Remove) bool { return r.DeletionTimestamp <= before.UnixMilli() })
}

func (s *Snapshot) actions() []Action {
	actions := []Action{{Protocol: s.Protocol}, {Metadata: s.Metadata}}
	for _, txn := range s.Txns {
		actions = append(actions, Action{Txn: &txn})
	}
	for _, f := range s.Files {
		add := *f.Add
		add.DataChange = false
		actions = append(actions, Action{Add: &add})
	}
	for _, r := range s.tombstones {
		remove := *r
		remove.DataChange = false
		actions = append(actions, Action{Remove: &remove})
	}
	return actions
}

var checkpointType = func() *arrow.StructType {
	of := func(namesAndTypes ...any) *arrow.StructType {
		var fields []arrow.Field
		for pair := range slices.Chunk(namesAndTypes, 2) {
			fields = append(fields, arrow.Field{Name: pair[0].(string), Type: pair[1].(arrow.DataType), Nullable: true})
		}
		return arrow.StructOf(fields...)
	}
	text, integer, long, boolean := primitives["string"], primitives["integer"], primitives["long"], primitives["boolean"]
	texts, pairs := arrow.ListOf(text), arrow.MapOf(text, text)
	vector := of("storageType", text, "pathOrInlineDv", text, "offset", integer, "sizeInBytes", integer, "cardinality", long)
	return of(
		"protocol", of("minReaderVersion", integer, "minWriterVersion", integer, "readerFeatures", texts, "writerFeatures", texts),
		"metaData", of("id", text, "name", text, "description", text, "format", of("provider", text, "options", pairs),
			"schemaString", text, "partitionColumns", texts, "configuration", pairs, "createdTime", long),
		"txn", of("appId", text, "version", long, "lastUpdated", long),
		"add", of("path", text, "partitionValues", pairs, "size", long, "modificationTime", long, "dataChange", boolean,
			"stats", text, "tags", pairs, "deletionVector", vector),
		"remove", of("path", text, "deletionTimestamp", long, "dataChange", boolean, "deletionVector", vector),
	)
}()

// writeCheckpoint stores a snapshot, loaded with its tombstones, as a classic
// checkpoint, and points _last_checkpoint at it.
func (t Table) writeCheckpoint(ctx context.Context, s *Snapshot) error {
	actions := s.actions()
	data, err := encodeCheckpoint(actions)
	if err != nil {
		return err
	}
	err = t.Store.Create(ctx, strings.TrimSuffix(CommitName(s.Version), "json")+"checkpoint.parquet", data)
	if err != nil && !errors.Is(err, store.ErrExist) { // a rival's is as good
		return err
	}
	return t.Store.Put(ctx, LogDir+"/_last_checkpoint", fmt.Appendf(nil, `{"version":%d,"size":%d}`, s.Version, len(actions)))
}

// encodeCheckpoint goes through JSON, as applyColumn does.
func encodeCheckpoint(actions []Action) ([]byte, error) {
	var file bytes.Buffer
	w, err := pqfile.NewWriter(&file, arrow.NewSchema(checkpointType.Fields(), nil))
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(actions, 1024) {
		text, err := json.Marshal(batch)
		if err != nil {
			return nil, err
		}
		var rows []object
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&rows); err != nil {
			return nil, err
		}
		columns := make([]arrow.Array, checkpointType.NumFields())
		for i, f := range checkpointType.Fields() {
			b := array.NewBuilder(memory.NewGoAllocator(), f.Type)
			for _, row := range rows {
				err = errors.Join(err, appendJSON(b, row[f.Name]))
			}
			columns[i] = b.NewArray()
		}
		if err := errors.Join(err, w.Write(columns)); err != nil {
			return nil, err
		}
	}
	_, err = w.Close()
	return file.Bytes(), err
}

// appendJSON is the inverse of jsonValue.
func appendJSON(b array.Builder, value any) (err error) {
	if value == nil {
		b.AppendNull()
		return nil
	}
	switch b := b.(type) {
	case *array.StructBuilder:
		b.Append(true)
		for i, f := range b.Type().(*arrow.StructType).Fields() {
			err = errors.Join(err, appendJSON(b.FieldBuilder(i), value.(object)[f.Name]))
		}
	case *array.MapBuilder:
		b.Append(true)
		for key, item := range value.(object) {
			err = errors.Join(err, appendJSON(b.KeyBuilder(), key), appendJSON(b.ItemBuilder(), item))
		}
	case *array.ListBuilder:
		b.Append(true)
		for _, element := range value.([]any) {
			err = errors.Join(err, appendJSON(b.ValueBuilder(), element))
		}
	case *array.StringBuilder:
		b.Append(value.(string))
	default:
		err = b.AppendValueFromString(fmt.Sprint(value))
	}
	return err
}

var ownName = regexp.MustCompile(`^(?:part-|deletion_vector_)([0-9a-f]{8})-([0-9a-f]{4})-8[0-9a-f-]{21}\.(?:zstd\.parquet|bin)`)

// MadeFor returns the version of the Commit that named a file, if one did. A local
// store's unfinished copy of the file counts too.
func MadeFor(name string) (version int64, ok bool) {
	m := ownName.FindStringSubmatch(name)
	if m == nil {
		return 0, false
	}
	version, err := strconv.ParseInt(m[1]+m[2], 16, 64)
	return version, err == nil
}

// sweep deletes the files that a Commit named for a version up to s, and that
// neither s nor its tombstones refer to. No later version can take them up.
func (t Table) sweep(ctx context.Context, s *Snapshot) error {
	kept := map[string]bool{}
	keep := func(name string, dv *DeletionVector) {
		kept[name] = true
		if dv != nil {
			if name, err := t.fileName(dv); err == nil { // otherwise it is inline, or not in the store
				kept[name] = true
			}
		}
	}
	for _, f := range s.Files {
		keep(f.Name, f.DeletionVector)
	}
	for key, r := range s.tombstones {
		keep(key.name, r.DeletionVector)
	}
	objects, err := t.Store.List(ctx, "")
	if err != nil {
		return err
	}
	objects = slices.DeleteFunc(objects, func(o store.Object) bool {
		version, own := MadeFor(o.Name)
		return !own || version > s.Version || kept[o.Name]
	})
	return parallel.Limit(ctx, 16, len(objects), func(i int) error { return t.Store.Delete(ctx, objects[i].Name) })
}
