package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/store"
)

// readCheckpoint applies the actions of one part of a checkpoint.
func (t Table) readCheckpoint(ctx context.Context, part store.Object, apply func(Action)) error {
	f, err := pqfile.Open(ctx, t.Store, part, new(pqfile.Cache))
	if err != nil {
		return err
	}
	defer f.Close()
	var fields []int
	for i, field := range f.Fields {
		if slices.Contains([]string{"protocol", "metaData", "add", "txn"}, field.Name) || t.Tombstones && field.Name == "remove" {
			fields = append(fields, i)
		}
	}
	// Columns such as stats_parsed repeat what the text columns say.
	keep := func(path []string) bool { return len(path) < 2 || !strings.HasSuffix(path[1], "_parsed") }
	for group := range f.Groups() {
		err := f.Read(ctx, group, fields, keep, func(_ int64, _ int, columns []arrow.Array) error {
			for i, c := range columns {
				if err := applyColumn(f.Fields[fields[i]].Name, c, apply); err != nil {
					return errs.Corrupt(part.Name, "%w", err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// applyColumn goes through JSON, so that Action is the one description of an
// action, whichever file it comes from.
func applyColumn(kind string, actions arrow.Array, apply func(Action)) error {
	for row := range actions.Len() {
		if actions.IsNull(row) {
			continue
		}
		line, err := json.Marshal(map[string]any{kind: jsonValue(actions, row)})
		if err != nil {
			return err
		}
		var a Action
		if err := json.Unmarshal(line, &a); err != nil {
			return err
		}
		apply(a)
	}
	return nil
}

func jsonValue(a arrow.Array, row int) any {
	if a.IsNull(row) {
		return nil
	}
	switch a := a.(type) {
	case *array.Struct:
		object := map[string]any{}
		for i, f := range a.DataType().(*arrow.StructType).Fields() {
			object[f.Name] = jsonValue(a.Field(i), row)
		}
		return object
	case *array.Map:
		object := map[string]any{}
		for i, end := a.ValueOffsets(row); i < end; i++ {
			object[a.Keys().ValueStr(int(i))] = jsonValue(a.Items(), int(i))
		}
		return object
	default:
		return a.GetOneForMarshal(row)
	}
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
		var rows []any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&rows); err != nil {
			return nil, err
		}
		for _, row := range rows {
			parseNumbers(row.(object))
		}
		structs, err := govalue.Array(arrow.Field{Type: checkpointType}, rows...)
		if err == nil {
			err = w.Write(array.RecordFromStructArray(structs.(*array.Struct), nil).Columns())
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = w.Close()
	return file.Bytes(), err
}

// parseNumbers turns the numbers of an action into int64, where a float64 would lose digits.
func parseNumbers(action object) {
	for key, value := range action {
		switch value := value.(type) {
		case json.Number:
			action[key], _ = value.Int64() // it was written from one
		case object:
			parseNumbers(value)
		}
	}
}
