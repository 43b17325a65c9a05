package freshettest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// TableOf returns a table of yours as the kit describes it, for [lsmtest.Config.Tables].
//
// The kit has fewer types than Freshet. A column of another type gets the nearest
// that it has, such as int32 for uint8, or is left out, as a struct is. The result
// differences has a sentence for each such thing, and is empty if the table is tested
// just as it is. A spec that Freshet would refuse is an error.
func TableOf(ctx context.Context, name string, spec freshet.TableSpec) (t lsmtest.Table, differences []string, err error) {
	if spec, err = stored(ctx, name, spec); err != nil {
		return lsmtest.Table{}, nil, err
	}
	differs := func(format string, args ...any) { differences = append(differences, fmt.Sprintf(format, args...)) }
	t = lsmtest.Table{Name: name, Key: spec.Key, OrderBy: spec.OrderBy, KeepDeletes: spec.KeepDeletes}
	if whole := (t.KeepDeletes + time.Second - 1).Truncate(time.Second); whole != t.KeepDeletes {
		t.KeepDeletes = whole
		differs("deletes are kept for %v, not %v", whole, spec.KeepDeletes)
	}
	for _, f := range spec.Schema.Fields() {
		c, exact := columnOf(f)
		if c.Type == "" {
			differs("column %q is left out: the kit has nothing like %v", f.Name, f.Type)
			continue
		}
		if !exact {
			differs("column %q is tested as %v, not %v", f.Name, fieldOf(c).Type, f.Type)
		}
		c.NotNull = !f.Nullable && f.Name != t.OrderBy && !slices.Contains(t.Key, f.Name)
		t.Columns = append(t.Columns, c)
	}
	for _, index := range spec.Indexes {
		switch ix := indexOf(index); {
		case ix.Kind == lsmtest.IndexText && slices.Contains(t.Key, ix.Column):
			differs("the text index on %q is left out: the kit's keys are not words", ix.Column)
		case slices.ContainsFunc(t.Indexes, func(o lsmtest.Index) bool { return o.Column == ix.Column }):
			differs("the %s index on %q is left out: the kit takes one index for a column", ix.Kind, ix.Column)
		default:
			if index != (Options{}).index(ix) {
				differs("the %s index on %q is tested without its options", ix.Kind, ix.Column)
			}
			t.Indexes = append(t.Indexes, ix)
		}
	}
	if len(spec.Defaults) > 0 {
		differs("the defaults are left out")
	}
	if spec.Expiry != (freshet.Expiry{}) {
		differs("the expiry is left out")
	}
	if spec.Zstd {
		differs("the table is compressed only with Options.Zstd")
	}
	if _, err := lsmtest.NewModel(t); err != nil {
		return lsmtest.Table{}, nil, err
	}
	return t, differences, nil
}

// stored returns spec as a database holds it: checked, with its defaults filled in,
// and with dictionaries, views and extensions as the types that store them.
func stored(ctx context.Context, name string, spec freshet.TableSpec) (_ freshet.TableSpec, err error) {
	db, err := freshet.OpenStore(ctx, store.NewMemory())
	if err != nil {
		return spec, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	t, err := db.EnsureTable(ctx, name, spec)
	if err != nil {
		return spec, err
	}
	return t.Spec()
}
