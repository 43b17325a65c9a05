package delta

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/pqfile"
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
