package vecsearch_test

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/vecsearch"
)

func stored(tb testing.TB, x *vecsearch.Index) []byte {
	tb.Helper()
	var buf bytes.Buffer
	if n, err := x.WriteTo(&buf); err != nil || n != int64(buf.Len()) {
		tb.Fatalf("WriteTo counted %d of %d bytes, error %v", n, buf.Len(), err)
	}
	return buf.Bytes()
}

func TestStoreLoadAndGoOn(t *testing.T) {
	eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
		for _, cfg.Dim = range []int{3, 24} {
			tab, queries := newTable(cfg.Dim, 100, clustered(1, 200, cfg.Dim)), clustered(2, 8, cfg.Dim)
			for _, covered := range []int{0, 150} {
				x := vecsearch.NewIndex(cfg)
				tab.extend(t, x, covered)
				data := stored(t, x)
				for _, placed := range [][]byte{slices.Clone(data), append([]byte{0}, data...)[1:]} {
					loaded, err := vecsearch.LoadIndex(cfg, "x", placed)
					if err != nil || loaded.Covered() != covered {
						t.Fatalf("dim %d, %d rows: error %v", cfg.Dim, covered, err)
					}
					if !cfg.Coder && !bytes.Equal(stored(t, loaded), data) {
						t.Error("the index is stored differently the second time")
					}
					if covered > 0 {
						wantRecall(t, 0.95, only(tab, loaded), vecsearch.Query{}, queries)
					}
					tab.extend(t, loaded, 200)
					wantRecall(t, 0.95, only(tab, loaded), vecsearch.Query{}, queries)
					if !bytes.Equal(placed, data) {
						t.Error("Extend wrote to the loaded bytes")
					}
				}
			}
		}
	})
}

func TestSize(t *testing.T) {
	cfg := vecsearch.Config{Dim: 64, EfConstruction: 16}
	x := newTable(cfg.Dim, 500, clustered(1, 1000, cfg.Dim)).index(t, cfg)
	data := stored(t, x)
	if size := int(x.Size()); size < len(data) || size > 1000*cfg.BytesPerRow() {
		t.Errorf("size %d, with %d stored and %d a row expected", size, len(data), cfg.BytesPerRow())
	}
	if loaded, err := vecsearch.LoadIndex(cfg, "x", data); err != nil || loaded.Size() != 0 {
		t.Errorf("a loaded index is on the heap, or error %v", err)
	}
}

func TestLoadRefuses(t *testing.T) {
	eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
		cfg.Dim = 20
		data := stored(t, newTable(cfg.Dim, 10, clustered(1, 20, cfg.Dim)).index(t, cfg))
		for n := 0; n < len(data); n += 7 {
			if _, err := vecsearch.LoadIndex(cfg, "x", data[:n]); !errors.Is(err, errs.ErrCorrupt) {
				t.Fatalf("cut to %d bytes: got %v", n, err)
			}
		}
		other := cfg
		other.Metric = vecsearch.Dot
		if _, err := vecsearch.LoadIndex(other, "x", data); !errors.Is(err, errs.ErrCorrupt) {
			t.Errorf("another metric: got %v", err)
		}
		data[8]++
		if _, err := vecsearch.LoadIndex(cfg, "x", data); err == nil || err.Error() != errs.NewerFormat("x", 2, 1).Error() {
			t.Errorf("a newer format: got %v", err)
		}
	})
}

// Damage that a checksum missed may cost recall, but never a crash or a dead row.
func FuzzLoadIndex(f *testing.F) {
	type specimen struct {
		cfg  vecsearch.Config
		tab  *table
		data []byte
	}
	var specimens []specimen
	for i, cfg := range []vecsearch.Config{{Dim: 2, M: 2}, {Dim: 17, M: 2, Metric: vecsearch.Dot}, {Dim: 2, M: 2, Coder: true}} {
		rows := clustered(1, 20, cfg.Dim)
		tab := newTable(cfg.Dim, 16, append(rows, rows[3], rows[3], nil))
		data := stored(f, tab.index(f, cfg))
		specimens = append(specimens, specimen{cfg, tab.without(func(p int) bool { return p%3 == 0 }), data})
		for at := 64; at < len(data); at += 23 {
			f.Add(uint8(i), uint16(at), []byte{byte(1 << (at % 8))})
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint16, flips []byte) {
		s := specimens[int(which)%len(specimens)]
		data := slices.Clone(s.data)
		for i, b := range flips {
			data[(int(at)+i)%len(data)] ^= b
		}
		x, err := vecsearch.LoadIndex(s.cfg, "x", data)
		if err != nil {
			if !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, errs.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		for _, k := range []int{3, 20} {
			check(t, walking(only(s.tab, x)), vecsearch.Query{Metric: s.cfg.Metric, K: k}, s.tab.vectors[:2])
		}
	})
}

func TestSearchDuringGrowth(t *testing.T) {
	eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
		cfg.Dim = 20
		rows := clustered(1, 800, cfg.Dim)
		rows = append(rows, rows[:200]...)
		x, done := vecsearch.NewIndex(cfg), make(chan error, 1)
		go func() {
			var err error
			for n := 1; n <= len(rows) && err == nil; n += 111 {
				err = x.Extend(context.Background(), newTable(cfg.Dim, n/3+1, rows[:n]), 0, n, 2)
			}
			done <- err
		}()
		older := newTable(cfg.Dim, 64, rows[:900]).without(func(p int) bool { return p%2 == 0 })
		for len(done) == 0 {
			check(t, walking(only(older, x)), vecsearch.Query{}, rows[:1])
		}
		if err := <-done; err != nil || x.Covered() != len(rows) {
			t.Fatalf("covered %d, error %v", x.Covered(), err)
		}
		wantRecall(t, 0.9, only(older, x), vecsearch.Query{}, rows[:20])
	})
}

// A tripwire calls trip before a block is read.
type tripwire struct {
	*table
	trip func(block int) error
}

func (w tripwire) Column(ctx context.Context, block, col int) (arrow.Array, error) {
	if err := w.trip(block); err != nil {
		return nil, err
	}
	return w.table.Column(ctx, block, col)
}

func TestExtendResumes(t *testing.T) {
	eachGraph(t, func(t *testing.T, cfg vecsearch.Config) {
		cfg.Dim = 4
		tab, x := newTable(cfg.Dim, 100, clustered(1, 800, cfg.Dim)), vecsearch.NewIndex(cfg)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		unreadable := errors.New("unreadable")
		src := tripwire{tab, func(block int) error {
			switch block {
			case 2:
				cancel()
			case 6:
				return unreadable
			}
			return nil
		}}
		if err := x.Extend(ctx, src, 0, 800, 1); !errors.Is(err, context.Canceled) || x.Covered() > 400 {
			t.Fatalf("cancelled: covered %d, error %v", x.Covered(), err)
		}
		if err := x.Extend(t.Context(), src, 0, 800, 1); !errors.Is(err, unreadable) || x.Covered() > 600 {
			t.Fatalf("failed: covered %d, error %v", x.Covered(), err)
		}
		tab.extend(t, x, 800)
		wantRecall(t, 0.95, only(tab, x), vecsearch.Query{}, tab.vectors[590:610])
		if !cfg.Coder && !reflect.DeepEqual(stored(t, x), stored(t, tab.index(t, cfg))) {
			t.Error("the graph differs from one built in one go")
		}
	})
}

func TestExtendRefuses(t *testing.T) {
	tab := newTable(2, 10, line(5, 2))
	for _, c := range []struct {
		cfg  vecsearch.Config
		upTo int
	}{
		{vecsearch.Config{Dim: 2}, 6},
		{vecsearch.Config{Dim: 3}, 5},
		{vecsearch.Config{Dim: -1}, 5},
		{vecsearch.Config{Dim: 2, M: 1}, 5},
		{vecsearch.Config{Dim: 2, Metric: 3}, 5},
		{vecsearch.Config{Dim: 2, EfConstruction: -1}, 5},
	} {
		if err := vecsearch.NewIndex(c.cfg).Extend(t.Context(), tab, 0, c.upTo, 1); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
