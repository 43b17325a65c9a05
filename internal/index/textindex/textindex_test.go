package textindex

import (
	"bytes"
	"context"
	"errors"
	"math"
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

func build(t testing.TB, texts ...any) *Builder {
	b := NewBuilder(arrow.BinaryTypes.String)
	b.Add(column(t, texts...), 0, len(texts))
	return b
}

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

func split(text string) (terms []string) {
	eachTerm(fold(nil, text), func(term []byte) { terms = append(terms, string(term)) })
	return terms
}

func TestTerms(t *testing.T) {
	for text, want := range map[string]string{
		"Real-time (C++) GAME, v3.14!": "real time c game v3.14",
		"Can’t can't":                  "can't can't",
		"STRASSE Straße":               "strasse strasse",
		"CAFE\u0301 café":              "café café",
		"ΟΔΟΣ οδος":                    "οδοσ οδοσ",
		"Ｆｕｌｌ ﬁt ℌ":                    "full fit h",
		"東京 -- 🙂":                      "東 京",
		" \n":                          "",
	} {
		if got := strings.Join(split(text), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestScoreByHand(t *testing.T) {
	// The NULL and the dead row do not count: N = 3, df = 1 and the average length is 5/3.
	parts := []Part{{Index: build(t, "red red shoes", nil, "blue shoes", "", "red"), Live: mask.Full(5).Derive(5, []uint32{4})}}
	want := math.Log(1+2.5/1.5) * 2 * 2.2 / (2 + 1.2*(0.25+0.75*3/(5.0/3)))
	hits, err := Search(t.Context(), parts, "RED red green", 10)
	if err != nil || len(hits) != 1 || hits[0].Position != 0 || math.Abs(hits[0].Score-want) > 1e-12 {
		t.Errorf("got %v, %v; want the score %v", hits, err, want)
	}
}

func TestSearchRefuses(t *testing.T) {
	index := build(t, "a")
	if _, err := Search(t.Context(), []Part{{Index: index, Live: mask.Full(1)}}, "a", 0); !errors.Is(err, errs.ErrInvalid) {
		t.Errorf("k of 0: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Search(ctx, []Part{{Index: index, Live: mask.Full(1)}}, "a", 1); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func TestSnapshotBesideAdd(t *testing.T) {
	b, more := build(t, "a b", "a a c"), column(t, slices.Repeat([]any{"a a b d"}, 2000)...)
	search := func(index Index) []Hit {
		hits, err := Search(t.Context(), []Part{{Index: index, Live: mask.Full(2)}}, "a b d", 5)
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

func TestLoadRefuses(t *testing.T) {
	data := stored(t, build(t, "a b", nil, "b c c"))
	for n := range data {
		if _, err := Load("index", data[:n]); !errors.Is(err, errs.ErrCorrupt) {
			t.Fatalf("cut to %d bytes: %v", n, err)
		}
	}
	data[0]++
	if _, err := Load("index", data); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}

func TestOpenNoticesAnyDamage(t *testing.T) {
	data := stored(t, build(t, "a b", nil, "b c c", "d e f g h i"))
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
}

func FuzzLoad(f *testing.F) {
	f.Add(stored(f, build(f, "a b", nil, "b c c", "a", "b")), "a b c")
	f.Fuzz(func(t *testing.T, data []byte, query string) {
		m, err := Load("index", data)
		if err != nil || m.Covered() < 2 {
			return
		}
		live := mask.Full(m.Covered()-1).Derive(m.Covered()-1, []uint32{0})
		hits, err := Search(t.Context(), []Part{{Index: m, Live: live}}, query, 2)
		if err != nil || slices.ContainsFunc(hits, func(h Hit) bool { return !live.Has(h.Position) }) {
			t.Fatalf("got %v, %v", hits, err)
		}
	})
}
