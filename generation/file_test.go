package generation

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
	"github.com/freshet-db/freshet/store"
)

var (
	ctx     = context.Background()
	columns = arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Uint32},
		{Name: "words", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true},
	}, nil)
)

const (
	keysPerPage     = 1 << sizes.MaxKeyPageBits
	deletesPerChunk = 1 << sizes.MaxDeleteChunkBits
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func keyOf(id int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(id)) }

func open(st store.Store, info Info) (*file, error) {
	return readFile(ctx, (&blob.Pool{Store: st, Budget: budget.New(1 << 20)}).Acquire(info.File), &info)
}

// However hashes crowd, across the end of a page or past the last home, each key
// is found, and no other.
func TestKeyIndex(t *testing.T) {
	const n = 2*keysPerPage + 100
	table := must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}}))
	for name, hashOf := range map[string]func(id int) uint32{
		"uniform":  func(id int) uint32 { return pkhash.Hasher{}.Sum(keyOf(id)) },
		"in pairs": func(id int) uint32 { return pkhash.Hasher{}.Sum(keyOf(id / 2)) },
		"in crowds": func(id int) uint32 { // the last begins in the last home
			return ^uint32(0) - uint32(id%700)*(1<<32/700) - uint32(id/700)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ids := array.NewUint32Builder(memory.DefaultAllocator)
			st := store.NewMemory()
			f := must(open(st, must(genfile.Write(ctx, st, "g", definition.New(table, pkhash.Hasher{}, sizes.Default()), func(w *genfile.Writer) error {
				for pos := range n {
					ids.Append(uint32(2 * pos)) // the odd keys are absent
					w.AddKey(keyOf(2*pos), hashOf(2*pos), pkhash.RowRef(pos))
				}
				return w.WriteBlock([]arrow.Array{ids.NewArray(), column.Nulls(columns.Field(1).Type, n)})
			}))))
			var keys pkhash.Keys
			probes := pkhash.NewProbes(&keys, 2*n)
			for id := range 2 * n {
				if ref, ok, err := f.find(ctx, keyOf(id), hashOf(id)); err != nil || ok != (id%2 == 0) || ok && ref != pkhash.RowRef(id/2) {
					t.Fatalf("key %d is %v, %v, %v", id, ref, ok, err)
				}
				keys.Add(keyOf(id), hashOf(id))
				probes.Add(id)
			}
			probes.Sort()
			found := 0
			err := f.findAll(ctx, probes, func(j int, ref pkhash.Ref) error {
				if found++; !bytes.Equal(probes.Key(j), keyOf(2*int(ref.Index()))) {
					t.Fatalf("key %x is %v", probes.Key(j), ref)
				}
				return nil
			})
			if found != n || err != nil {
				t.Errorf("%d matches of %d, and %v", found, n, err)
			}
		})
	}
}

// sample returns a file with every section.
func sample(zstd bool, deletes int) (store.Store, Info) {
	table, st := must(schema.New("t", schema.Spec{Schema: columns, Key: []string{"id"}, Zstd: zstd})), store.NewMemory()
	rows, _, _ := array.RecordFromJSON(memory.DefaultAllocator, columns, strings.NewReader(`[{"id": 0, "words": ["a", null]}, {"id": 1}, {"id": 0, "words": []}]`))
	return st, must(genfile.Write(ctx, st, "g", definition.New(table, pkhash.Hasher{}, sizes.Default()), func(w *genfile.Writer) error {
		err := w.WriteBlock(rows.Columns())
		w.Live, w.Range = mask.Full(3).From(1), rowid.Range{End: 100}
		for pos, id := range []uint64{0, 5, 99} {
			if w.IDs.Add(id); pos > 0 {
				w.AddKey(keyOf(pos%2), pkhash.Hasher{}.Sum(keyOf(pos%2)), pkhash.RowRef(pos))
			}
		}
		for i := range deletes {
			err = errors.Join(err, w.WriteDelete(pkhash.Delete{Key: keyOf(2 + i), ID: uint64(2 * i), Rank: int64(-i), Time: int64(i % 9)}))
		}
		return err
	}))
}

func TestDeletesAcrossChunks(t *testing.T) {
	for _, n := range []int{9, deletesPerChunk, deletesPerChunk + 1} {
		st, info := sample(false, n)
		f := must(open(st, info))
		for i := range n {
			if d := must(f.deleteAt(ctx, i)); string(d.Key) != string(keyOf(2+i)) || d.ID != uint64(2*i) || d.Rank != int64(-i) || d.Time != int64(i%9) {
				t.Fatalf("delete %d of %d is %+v", i, n, d)
			}
		}
		if _, err := f.deleteAt(ctx, n); !errors.Is(err, errs.ErrCorrupt) || info.DeleteEnd != uint64(2*n-1) || info.DeleteTime != 8 {
			t.Errorf("past the last delete: %v, in %+v", err, info)
		}
	}
}

func TestFileMustMatchItsManifest(t *testing.T) {
	st, info := sample(false, 1)
	info.Rows++
	if _, err := open(st, info); !errors.Is(err, errs.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

// FuzzFile changes the metadata and the body, and then makes every checksum right.
func FuzzFile(f *testing.F) {
	var bodies [2][]byte
	for i := range bodies {
		st, info := sample(i == 1, 2)
		file := must(st.Get(ctx, "g"))
		bodies[i] = file[:info.Meta.Offset]
		f.Add(uint8(i), file[info.Meta.Offset:][:info.Meta.Size], uint16(0), []byte{})
		f.Add(uint8(i), file[info.Meta.Offset:][:info.Meta.Size], uint16(info.Meta.Offset-200), []byte{0xff, 0xff})
	}
	f.Fuzz(func(t *testing.T, which uint8, encoded []byte, at uint16, patch []byte) {
		body := slices.Clone(bodies[which%2])
		copy(body[int(at)%len(body):], patch)
		m, err := genfile.Parse("g", encoded, nil)
		if err == nil && m.Info.Rows < 1<<16 {
			reseal(m, body)
			encoded, st, info := must(m.Encode()), store.NewMemory(), m.Info
			info.File = blob.File{Name: "g", Size: int64(len(body) + len(encoded))}
			info.Meta = blob.Extent{Offset: int64(len(body)), Size: int64(len(encoded)), CRC: wire.Checksum(encoded)}
			err = errors.Join(st.Put(ctx, "g", append(body, encoded...)), readAll(st, info))
		}
		if err != nil && !errors.Is(err, errs.ErrCorrupt) && !strings.Contains(err.Error(), "format version") {
			t.Errorf("got %v", err)
		}
	})
}

func reseal(m *genfile.File, body []byte) {
	seal := func(e *blob.Extent) {
		if e.Offset+e.Size <= int64(len(body)) {
			e.CRC = wire.Checksum(body[e.Offset:][:e.Size])
		}
	}
	seal(&m.IDs)
	seal(&m.Deletions)
	for _, list := range [][]blob.Extent{m.Keys, m.Deletes} {
		for i := range list {
			seal(&list[i])
		}
	}
	for i, block := range m.Blocks {
		r := wire.NewReader(block)
		for m.Blocks[i] = nil; r.Len() > 0; {
			c := genfile.ReadColumn(r)
			seal(&c.Extent)
			m.Blocks[i] = c.Append(m.Blocks[i])
		}
	}
}

func readAll(st store.Store, info Info) error {
	f, err := open(st, info)
	if err != nil {
		return err
	}
	_, err = f.live(ctx)
	for block := range len(f.Bounds) - 1 {
		for col, field := range f.Table.Fields {
			a, colErr := f.column(ctx, block, col)
			if err = errors.Join(err, colErr); colErr == nil {
				column.NewBuilder(field.Type).Append(a.Data(), 0, a.Len())
			}
		}
	}
	for id := range 5 {
		_, _, findErr := f.find(ctx, keyOf(id), pkhash.Hasher{}.Sum(keyOf(id)))
		_, deleteErr := f.deleteAt(ctx, min(id, max(info.Deletes-1, 0)))
		err = errors.Join(err, findErr, deleteErr)
	}
	ids, idErr := f.rowIDs(ctx)
	if idErr == nil {
		ids.AppendIDs(nil, 0, info.Rows)
	}
	return errors.Join(err, idErr)
}
