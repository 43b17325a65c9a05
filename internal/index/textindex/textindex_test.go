package textindex

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/govalue"
	"github.com/freshet-db/freshet/store"
)

func column(t testing.TB, texts ...any) arrow.Array {
	a, err := govalue.Array(arrow.Field{Type: arrow.BinaryTypes.String, Nullable: true}, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// A style is how an index is built.
type style struct {
	language string
	sizes    *sizes.Table
}

func eachStyle(t *testing.T, test func(*testing.T, style)) {
	t.Run("plain", func(t *testing.T) { test(t, style{"", sizes.Default()}) })
	t.Run("english", func(t *testing.T) { test(t, style{"english", sizes.Default()}) })
	t.Run("tiny", func(t *testing.T) { test(t, style{"english", sizes.Tiny()}) })
}

func (s style) build(t testing.TB, texts ...any) *Builder {
	b := NewBuilder(s.language, s.sizes)
	b.Add(column(t, texts...), 0, len(texts))
	return b
}

// search searches one index, for a text from a search box.
func (s style) search(ctx context.Context, x Index, live *mask.Mask, text string, k int) ([]Hit, error) {
	q, err := NewQuery([]Field{{s.language, 1}}, text, SearchBox)
	if err != nil {
		return nil, err
	}
	unread := func(context.Context, uint32) (arrow.Array, int, error) { return nil, 0, errUnread }
	return q.Search(ctx, []Part{{Columns: []Column{{x, unread}}, Live: live}}, k)
}

var errUnread = errors.New("the texts cannot be read")

func stored(t testing.TB, b *Builder) []byte {
	var buf bytes.Buffer
	if n, err := b.WriteTo(&buf); err != nil || n != int64(buf.Len()) {
		t.Fatalf("wrote %d of %d bytes: %v", n, buf.Len(), err)
	}
	return buf.Bytes()
}

func reload(t testing.TB, b *Builder) *Stored {
	m, err := Load("index", stored(t, b))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// remoteObject stores an index where it is read in pages, with a cache for a few of them.
func remoteObject(t testing.TB, data []byte) *blob.Object {
	small := *sizes.Default()
	small.PageBytes, small.TermStretch = 1000, 7
	pool := &blob.Pool{Carrier: sizes.Carry(&small), Store: struct{ store.Store }{store.NewMemory()}, Budget: budget.New(8000)}
	file, err := blob.UploadFrom(t.Context(), pool, "index", bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return pool.Acquire(file)
}

func reopen(t testing.TB, b *Builder) *Stored {
	s, err := Open(t.Context(), remoteObject(t, stored(t, b)))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestScoreByHand(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		// The NULL and the dead row do not count: N = 3, df = 1 and the average length is 5/3.
		x, live := s.build(t, "red red shoes", nil, "blue shoes", "", "red"), mask.Full(5).Derive(5, []uint32{4})
		want := math.Log(1+2.5/1.5) * 2 * 2.2 / (2 + 1.2*(0.25+0.75*3/(5.0/3)))
		hits, err := s.search(t.Context(), x, live, "RED OR red OR green", 10)
		if err != nil || len(hits) != 1 || hits[0].Position != 0 || math.Abs(hits[0].Score-want) > 1e-12 {
			t.Errorf("got %v, %v; want the score %v", hits, err, want)
		}
	})
}

func TestSearchFails(t *testing.T) {
	s := style{"", sizes.Default()}
	x := reload(t, s.build(t, "a b"))
	if _, err := s.search(t.Context(), x, mask.Full(1), "a", 0); !errors.Is(err, errs.ErrInvalid) {
		t.Errorf("k of 0: %v", err)
	}
	if _, err := s.search(t.Context(), x, mask.Full(1), `"a b"`, 1); !errors.Is(err, errUnread) {
		t.Errorf("a phrase without places or texts: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.search(ctx, x, mask.Full(1), "a", 1); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func TestSnapshotBesideAdd(t *testing.T) {
	s := style{"english", sizes.Default()}
	b, more := s.build(t, "a b", "a a c"), column(t, slices.Repeat([]any{"a a b d"}, 2000)...)
	search := func(index Index) []Hit {
		hits, err := s.search(t.Context(), index, mask.Full(2), `"a b" OR a* OR d`, 5)
		if err != nil || len(hits) != 2 {
			t.Fatalf("got %v, %v", hits, err)
		}
		return hits
	}
	want := search(b)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { b.Add(more, 0, more.Len()) })
	for covered := 0; covered < 2+more.Len(); {
		covered = b.Covered()
		if got := search(b); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	if got := search(reload(t, b)); !slices.Equal(got, want) {
		t.Fatalf("stored: got %v, want %v", got, want)
	}
}

// Each census is derived from the last, in an index that grows, while older snapshots are searched too.
func TestScoresFollowEachWrite(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := rand.New(rand.NewPCG(5, 6))
		texts := sentences(r, 2400)
		b, masks, derived := s.build(t, texts[:2000]...), []*mask.Mask{mask.Full(2000)}, 0
		for n := 2000; n < len(texts)-2; {
			added, last := r.IntN(3), masks[len(masks)-1]
			b.Add(column(t, texts[n:n+added]...), 0, added)
			n += added
			masks = append(masks, last.Derive(n, []uint32{uint32(r.IntN(n)), uint32(n - 1)}[:r.IntN(3)]))
			live, query := masks[len(masks)-1-r.IntN(min(len(masks), 3))*r.IntN(2)], fmt.Sprintf("w0 OR w%d", r.IntN(8))
			got, err := s.search(t.Context(), b, live, query, 3)
			derived += oneIf(len(b.cache.recent[0].killed) > 0)
			want, _ := s.search(t.Context(), forgetful{b}, live, query, 3)
			if err != nil || len(got) != 3 || !slices.Equal(got, want) {
				t.Fatalf("with %d rows: got %v, %v; want %v", n, got, err, want)
			}
		}
		if derived < len(masks)/2 {
			t.Errorf("only %d of %d censuses were derived", derived, len(masks))
		}
	})
}

type forgetful struct{ Index }

func (forgetful) censuses() *censusCache { return new(censusCache) }

func TestSortingChangesNoByte(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		texts := append(sentences(rand.New(rand.NewPCG(1, 2)), 3000), strings.Repeat("w0 ", 70_000))
		type record struct{ key, value []byte }
		var records []record
		for first := 0; first < len(texts); first += 700 {
			for key, value := range s.build(t, texts[first:min(first+700, len(texts))]...).Run(first) {
				records = append(records, record{slices.Clone(key), slices.Clone(value)})
			}
		}
		slices.SortStableFunc(records, func(a, b record) int { return bytes.Compare(a.key, b.key) })
		var got bytes.Buffer
		_, err := WriteSorted(&got, s.language, s.sizes, func(yield func(key, value []byte) bool) {
			for i := 0; i < len(records) && yield(records[i].key, records[i].value); {
				i++
			}
		})
		if want := stored(t, s.build(t, texts...)); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("got %d bytes and %v; want those of one builder, %d", got.Len(), err, len(want))
		}
	})
}

func TestLoadRefuses(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		data := stored(t, s.build(t, "a b", nil, "b c c"))
		for n := range data {
			if _, err := Load("index", data[:n]); !errors.Is(err, errs.ErrCorrupt) {
				t.Fatalf("cut to %d bytes: %v", n, err)
			}
		}
		data[0] = packedVersion + 1
		if _, err := Load("index", data); err == nil || !strings.Contains(err.Error(), "format version 3") {
			t.Errorf("got %v", err)
		}
	})
}

func TestOpenNoticesAnyDamage(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		data := stored(t, s.build(t, "a b", nil, "b c c", "d e f g h i"))
		for i := range data {
			object := remoteObject(t, data)
			damaged := slices.Clone(data)
			damaged[i] ^= 0x40
			if err := object.Pool().Put(t.Context(), object.Name, damaged); err != nil {
				t.Fatal(err)
			}
			if _, err := Open(t.Context(), object); !errors.Is(err, errs.ErrCorrupt) {
				t.Fatalf("with byte %d changed: %v", i, err)
			}
		}
	})
}

// searchDamaged checks that an index which loads gives no panic, and no dead row.
func searchDamaged(t *testing.T, data []byte, query string) {
	m, err := Load("index", data)
	if err != nil || m.Covered() < 2 {
		return
	}
	live := mask.Full(m.Covered()-1).Derive(m.Covered()-1, []uint32{0})
	hits, err := style{language: "english"}.search(t.Context(), m, live, query, 2)
	if err != nil && !errors.Is(err, errUnread) || slices.ContainsFunc(hits, func(h Hit) bool { return !live.Has(h.Position) }) {
		t.Fatalf("got %v, %v", hits, err)
	}
}

var damageable = slices.Concat([]any{"a b", nil, "b c c", "a", "b a b"}, make([]any, 40), []any{"c a b", "c", "a a b"})

func TestUncheckedDamageDoesNoHarm(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		data := stored(t, s.build(t, damageable...))
		for bit := range 8 * len(data) {
			data[bit/8] ^= 1 << (bit % 8)
			for _, query := range []string{"a OR b OR c", `"a b" -c`, "c* b"} {
				searchDamaged(t, data, query)
			}
			data[bit/8] ^= 1 << (bit % 8)
		}
	})
}

func FuzzLoad(f *testing.F) {
	for _, s := range []style{{"", sizes.Default()}, {"english", sizes.Tiny()}} {
		f.Add(stored(f, s.build(f, damageable...)), `"a b" OR c OR b*`)
	}
	f.Fuzz(searchDamaged)
}
