package snapshot

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/scan"
)

// A Query chooses rows and columns. freshet.Query documents the fields.
type Query struct {
	Where   string
	Args    []any
	Columns []string
	Limit   int
	Parts   []int
	Workers int
}

// columns returns the numbers of the named columns. No names means all of them.
func (t *Table) columns(names []string) ([]int, error) {
	if len(names) == 0 {
		return t.all, nil
	}
	cols := make([]int, len(names))
	for i, name := range names {
		col, ok := t.Def.Lookup(name)
		if name == RowID {
			col, ok = len(t.all), true
		}
		if !ok {
			return nil, t.noColumn(name)
		}
		if slices.Contains(cols[:i], col) {
			return nil, errs.Invalid("column %q is asked for twice", name)
		}
		cols[i] = col
	}
	return cols, nil
}

func (t *Table) noColumn(name string) error {
	var names []string
	for _, f := range t.Def.Fields[:min(len(t.all), 30)] {
		names = append(names, f.Name)
	}
	if len(names) < len(t.all) {
		names = append(names, "…")
	}
	return errs.Invalid("table %q has no column %q (it has %s)", t.Def.Name, name, strings.Join(names, ", "))
}

// plan checks a query and returns what it reads.
func (v View) plan(ctx context.Context, q Query) (sources []scan.Source, opts scan.Options, err error) {
	if q.Limit < 0 || q.Workers < 0 {
		return nil, opts, errs.Invalid("a limit (%d) or a number of workers (%d) is negative", q.Limit, q.Workers)
	}
	opts = scan.Options{Limit: q.Limit, Workers: q.Workers}
	if opts.Columns, err = v.columns(q.Columns); err != nil {
		return nil, opts, err
	}
	if opts.Filter, err = scan.Compile(v.schema, q.Where, q.Args...); err != nil {
		return nil, opts, err
	}
	if len(q.Parts) > 0 {
		sources, err = v.parts(ctx, q.Parts)
	} else {
		sources, err = v.Sources(ctx)
	}
	//mutant:filter-before-dedup
	return sources, opts, err
}

// parts returns some of the sources, and opens no others for that.
func (v View) parts(ctx context.Context, numbers []int) (sources []scan.Source, err error) {
	for _, i := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		if n := len(v.Gens) + len(v.Mems); i < 0 || i >= n {
			return nil, errs.Invalid("table %q has parts 0 to %d, and no part %d", v.Def.Name, n-1, i)
		}
		s, err := v.Source(ctx, i)
		if err != nil {
			return nil, err
		}
		sources = append(sources, s)
	}
	return sources, v.Resolve(ctx)
}

// Scan starts a scan. Unless it fails, done is called when the scan has no more
// need of the view.
func (v View) Scan(ctx context.Context, q Query, done func()) (*scan.Reader, error) {
	sources, opts, err := v.plan(ctx, q)
	if err != nil {
		return nil, err
	}
	opts.Done = done
	return scan.New(ctx, v.schema, sources, opts), nil
}

// Count returns the number of rows that Scan would.
func (v View) Count(ctx context.Context, q Query) (n int64, err error) {
	if q.Where == "" && len(q.Args)+len(q.Columns)+len(q.Parts) == 0 && q.Limit == 0 {
		return v.Len(ctx)
	}
	sources, opts, err := v.plan(ctx, q)
	if err != nil {
		return 0, err
	}
	if n, err = scan.Count(ctx, sources, opts.Filter, q.Workers); q.Limit > 0 {
		n = min(n, int64(q.Limit))
	}
	return n, err
}

// AppendKey appends the encoding of a key given as Go values.
func (t *Table) AppendKey(dst []byte, values []any) ([]byte, error) {
	if len(values) != len(t.Def.Key) {
		return nil, errs.Invalid("the key of table %q has %d columns, and %d values were given", t.Def.Name, len(t.Def.Key), len(values))
	}
	for i, value := range values {
		field := &t.Def.Fields[t.Def.Key[i]].Field
		if n, ok := value.(int); ok && field.Type.ID() == arrow.INT64 {
			dst = binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
		} else if n, ok := value.(int64); ok && field.Type.ID() == arrow.INT64 {
			dst = binary.BigEndian.AppendUint64(dst, uint64(n)^1<<63)
		} else if s, ok := value.(string); ok && field.Type.ID() == arrow.STRING {
			dst = column.AppendOrderedBytes(dst, unsafe.Slice(unsafe.StringData(s), len(s)))
		} else if a, err := govalue.Array(*field, value); err == nil {
			dst = column.AppendOrdered(dst, a.Data(), 0)
		} else {
			return nil, errs.Invalid("key column %q of table %q: %w", field.Name, t.Def.Name, err)
		}
	}
	return dst, nil
}

// Get returns the values of the live row with a key, or nil.
func (v View) Get(ctx context.Context, key []any) ([]any, error) {
	var scratch [64]byte
	encoded, err := v.AppendKey(scratch[:0], key)
	if err != nil {
		return nil, err
	}
	e, err := v.Find(ctx, encoded)
	if err != nil {
		return nil, err
	}
	return v.values(ctx, e)
}

func (v View) values(ctx context.Context, e Entry) ([]any, error) {
	if !e.IsRow() {
		return nil, nil
	}
	values := make([]any, len(v.all))
	return values, v.Cells(ctx, e, v.all, func(col int, a arrow.Array, row int) { values[col] = govalue.Get(a, row) })
}

// GetMany is Get for many keys. A composite key is a []any.
func (v View) GetMany(ctx context.Context, keys []any) ([][]any, error) {
	var encoded pkhash.Keys
	var key []byte
	for i, k := range keys {
		parts, ok := k.([]any)
		if !ok {
			parts = keys[i : i+1]
		}
		var err error
		if key, err = v.AppendKey(key[:0], parts); err != nil {
			return nil, errs.Invalid("key %d: %w", i, err)
		}
		encoded.Add(key, v.Hasher.Sum(key))
	}
	entries, err := v.FindRows(ctx, &encoded)
	if err != nil {
		return nil, err
	}
	rows := make([][]any, len(keys))
	for i, e := range entries {
		if rows[i], err = v.values(ctx, e); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// RowsOf returns the places of the live rows among entries.
func RowsOf(entries []Entry) (refs []scan.Ref) {
	for _, e := range entries {
		if e.IsRow() {
			refs = append(refs, e.Row())
		}
	}
	return refs
}

// Prefetch fetches columns of some rows all at once, where each is a request.
func (v View) Prefetch(ctx context.Context, refs []scan.Ref, cols []int) error {
	if !v.env.Pool.Remote() {
		return nil
	}
	positions := map[int][]uint32{}
	var sources []int
	for _, ref := range refs {
		if ref.Source >= len(v.Gens) {
			continue
		}
		if positions[ref.Source] == nil {
			sources = append(sources, ref.Source)
		}
		positions[ref.Source] = append(positions[ref.Source], ref.Position)
	}
	return blob.Each(ctx, len(sources), func(ctx context.Context, i int) error {
		return v.Gens[sources[i]].prefetch(ctx, positions[sources[i]], cols)
	})
}

// Gather copies columns of some rows. It opens only the sources that hold them.
func (v View) Gather(ctx context.Context, cols []int, refs []scan.Ref) ([]arrow.Array, error) {
	if at := slices.Index(cols, len(v.all)); at >= 0 {
		return v.gatherWithIDs(ctx, cols, at, refs)
	}
	if err := v.Prefetch(ctx, refs, cols); err != nil {
		return nil, err
	}
	if last := v.sources.Load(); last != nil && last.mark == v.Mark {
		return scan.Gather(ctx, v.schema, last.list, cols, refs)
	}
	var sources []scan.Source
	numbers := map[int]int{}
	refs = slices.Clone(refs)
	for i, ref := range refs {
		n, ok := numbers[ref.Source]
		if !ok {
			s, err := v.Source(ctx, ref.Source)
			if err != nil {
				return nil, err
			}
			n, sources = len(sources), append(sources, s)
			numbers[ref.Source] = n
		}
		refs[i].Source = n
	}
	return scan.Gather(ctx, v.schema, sources, cols, refs)
}

// gatherWithIDs is Gather where cols[at] is RowID. Read as a column, that would be
// worked out for the whole block of each row.
func (v View) gatherWithIDs(ctx context.Context, cols []int, at int, refs []scan.Ref) ([]arrow.Array, error) {
	arrays, err := v.Gather(ctx, slices.Concat(cols[:at], cols[at+1:]), refs)
	if err != nil {
		return nil, err
	}
	ids, sets := make([]uint64, len(refs)), v.idSets()
	for i, ref := range refs {
		set, err := sets(ctx, ref.Source)
		if err != nil {
			return nil, err
		}
		ids[i] = set.ID(ref.Position)
	}
	return slices.Insert(arrays, at, numbers(arrow.PrimitiveTypes.Uint64, ids)), nil
}

// An extra is a computed column of a result.
type extra struct {
	name   string
	values arrow.Array
}

// result returns columns of some rows as a batch, with extra columns last.
func (v View) result(ctx context.Context, cols []int, refs []scan.Ref, extras ...extra) (arrow.RecordBatch, error) {
	arrays, err := v.Gather(ctx, cols, refs)
	if err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, 0, len(cols)+len(extras))
	for _, col := range cols {
		fields = append(fields, v.schema.Field(col))
	}
	for _, x := range extras {
		fields, arrays = append(fields, arrow.Field{Name: x.name, Type: x.values.DataType()}), append(arrays, x.values)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(refs))), nil
}

// Take returns the live rows among those with the given ids, in that order.
func (v View) Take(ctx context.Context, ids []uint64, columns []string) (arrow.RecordBatch, error) {
	cols, err := v.columns(columns)
	if err == nil {
		err = v.Resolve(ctx)
	}
	if err != nil {
		return nil, err
	}
	var refs []scan.Ref
	sets, masks := v.idSets(), map[int]*scan.Mask{}
	for _, id := range ids {
		source, pos, ok, err := v.locate(ctx, sets, id)
		if ok && masks[source] == nil {
			masks[source], err = v.Live(ctx, source)
		}
		if err != nil {
			return nil, err
		}
		if ok && masks[source].Has(pos) {
			refs = append(refs, scan.Ref{Source: source, Position: pos})
		}
	}
	return v.result(ctx, cols, refs)
}

// All returns the numbers of the table's columns. The caller must not change them.
func (t *Table) All() []int { return t.all }

// Schema returns the table's columns, and then RowID.
func (t *Table) Schema() *arrow.Schema { return t.schema }
