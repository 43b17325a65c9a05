package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	pixels      = 28 * 28
	queryCount  = 1000
	neighbours  = 10
	wantedLabel = 3
)

// images is a part of Fashion-MNIST.
type images struct{ pixels, labels []byte }

func readImages(t *testing.T, dir, part string) images {
	read := func(name string, header int) []byte {
		f, err := os.Open(filepath.Join(dir, part+name))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		unzipped, err := gzip.NewReader(f)
		if err != nil {
			t.Fatal(err)
		}
		data, err := io.ReadAll(unzipped)
		if err != nil {
			t.Fatal(err)
		}
		return data[header:]
	}
	return images{read("-images-idx3-ubyte.gz", 16), read("-labels-idx1-ubyte.gz", 8)}
}

func (m images) at(i int) []byte { return m.pixels[i*pixels : (i+1)*pixels] }

// save writes an Arrow file with a row for each key, which has the image that imageOf gives it.
func (m images) save(t *testing.T, keys, imageOf []int) string {
	int64s := arrow.PrimitiveTypes.Int64
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: int64s}, {Name: "image", Type: int64s}, {Name: "label", Type: int64s},
		{Name: "pixels", Type: arrow.FixedSizeListOf(pixels, arrow.PrimitiveTypes.Float32)},
	}, nil))
	f, err := os.Create(filepath.Join(t.TempDir(), "images.arrow"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	w, vectors := ipc.NewWriter(f, ipc.WithSchema(b.Schema())), b.Field(3).(*array.FixedSizeListBuilder)
	for some := range slices.Chunk(keys, 1000) {
		for _, key := range some {
			image := imageOf[key]
			for i, value := range []int{key, image, int(m.labels[image])} {
				b.Field(i).(*array.Int64Builder).Append(int64(value))
			}
			vectors.Append(true)
			for _, pixel := range m.at(image) {
				vectors.ValueBuilder().(*array.Float32Builder).Append(float32(pixel))
			}
		}
		if err := w.Write(b.NewRecordBatch()); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return f.Name()
}

// squaredDistance may stop as soon as the sum is over limit.
func squaredDistance(a, b []byte, limit int) (sum int) {
	for row := 0; row < pixels && sum <= limit; row += 28 {
		x, y := (*[28]byte)(a[row:]), (*[28]byte)(b[row:])
		for i := range x {
			d := int(x[i]) - int(y[i])
			sum += d * d
		}
	}
	return sum
}

// fashion is the table as it should be, and the queries to ask of it.
type fashion struct {
	train, test images
	imageOf     []int // by key; -1 once it is deleted
	db, queries string
}

// radii returns each query's distance to its tenth nearest live row, by plain integer arithmetic.
func (f *fashion) radii(passes func(image int) bool) []int {
	radii := make([]int, queryCount)
	var wg sync.WaitGroup
	for q := range radii {
		wg.Go(func() {
			nearest := slices.Repeat([]int{math.MaxInt}, neighbours)
			for _, image := range f.imageOf {
				if image < 0 || !passes(image) {
					continue
				}
				if d := squaredDistance(f.test.at(q), f.train.at(image), nearest[neighbours-1]); d < nearest[neighbours-1] {
					nearest[neighbours-1] = d
					slices.Sort(nearest)
				}
			}
			radii[q] = nearest[neighbours-1]
		})
	}
	wg.Wait()
	return radii
}

// search runs all the queries, checks the hits, and returns how long the command took.
func (f *fashion) search(t *testing.T, name string, passes func(image int) bool, radii []int, least float64, flags ...string) time.Duration {
	type hit struct {
		ID, Image int
		Query     int     `json:"_query"`
		Distance  float64 `json:"_distance"`
	}
	began := time.Now()
	stdout := mustRun(t, append([]string{"search", f.db, "images", "--queries", f.queries, "--columns", "id,image"}, flags...)...)
	took := time.Since(began)
	var near, stale, short int
	keys := make([][]int, queryCount)
	for _, h := range decodeLines[hit](t, stdout) {
		if keys[h.Query] = append(keys[h.Query], h.ID); f.imageOf[h.ID] != h.Image || !passes(h.Image) {
			stale++
			continue
		}
		if d := squaredDistance(f.test.at(h.Query), f.train.at(h.Image), math.MaxInt); math.Abs(h.Distance-float64(d)) > 1e-5*float64(d) {
			stale++ // it was found by another vector
		} else if d <= radii[h.Query] {
			near++
		}
	}
	for _, found := range keys {
		if slices.Sort(found); len(found) != neighbours || len(slices.Compact(found)) != neighbours {
			short++
		}
	}
	recall := float64(near) / (queryCount * neighbours)
	t.Logf("%s: recall@10 %.4f, %d stale hits, %d queries without 10 distinct hits, in %v", name, recall, stale, short, took.Round(time.Millisecond))
	if recall < least || stale > 0 || short > 0 {
		t.Errorf("%s: want a recall of %v, no stale hit and 10 for every query", name, least)
	}
	return took
}

func TestRealDataFashionMNIST(t *testing.T) {
	dir := os.Getenv("FRESHET_FASHION_MNIST")
	if dir == "" {
		t.Skip("FRESHET_FASHION_MNIST is not set")
	}
	f := &fashion{train: readImages(t, dir, "train"), test: readImages(t, dir, "t10k"), db: filepath.Join(t.TempDir(), "db")}
	n, r := len(f.train.labels), rand.New(rand.NewPCG(5, 6))
	for key := range n {
		f.imageOf = append(f.imageOf, key)
	}
	f.queries = f.test.save(t, f.imageOf[:queryCount], f.imageOf)
	mustRun(t, "ingest", f.db, "images", f.train.save(t, f.imageOf, f.imageOf), "--key", "id", "--vector", "pixels")
	mustRun(t, "flush", f.db) // so that the rows to be replaced are in graphs

	moved := r.Perm(n)[:n/2]
	for i, key := range moved {
		f.imageOf[key] = moved[(i+1)%len(moved)]
	}
	mustRun(t, "ingest", f.db, "images", f.train.save(t, moved, f.imageOf))
	deleted := r.Perm(n)[:n/10]
	mustRun(t, "delete", f.db, "images", f.train.save(t, deleted, f.imageOf))
	for _, key := range deleted {
		f.imageOf[key] = -1
	}

	all, labelled := func(int) bool { return true }, func(image int) bool { return f.train.labels[image] == wantedLabel }
	allRadii, labelledRadii, filter := f.radii(all), f.radii(labelled), "label = "+strconv.Itoa(wantedLabel)
	layout := func() (tableInfo, string) {
		info := infoOf(t, f.db).Tables[0]
		if info.LiveRows != int64(n-len(deleted)) {
			t.Errorf("there are %d live rows", info.LiveRows)
		}
		return info, fmt.Sprintf("%d live rows, %d generations, %d rows in the memtable, graphs over %d of %d rows",
			info.LiveRows, info.Generations, info.MemtableRows, info.Indexes[0].Covered, info.Indexes[0].Rows)
	}

	info, text := layout()
	if t.Log(text); info.Generations < 2 || info.MemtableRows == 0 || info.Indexes[0].Covered == info.Indexes[0].Rows {
		t.Error("the rows should lie in several generations and the memtable, and not all in graphs")
	}
	f.search(t, "as loaded", all, allRadii, 0.95)
	f.search(t, "as loaded, "+filter, labelled, labelledRadii, 0.95, "--where", filter)

	mustRun(t, "flush", f.db)
	info, text = layout()
	if t.Log(text); info.Indexes[0].Covered != info.Indexes[0].Rows {
		t.Error("the graphs should cover every row")
	}
	byGraph := f.search(t, "indexed", all, allRadii, 0.95)
	f.search(t, "indexed, "+filter, labelled, labelledRadii, 0.95, "--where", filter)
	exactly := f.search(t, "exact", all, allRadii, 1, "--exact")
	t.Logf("with the graphs, the command is %.1f times as fast as with --exact", exactly.Seconds()/byGraph.Seconds())
}
