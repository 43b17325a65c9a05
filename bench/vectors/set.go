package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sys/unix"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// queries is the number of vectors at the end of a set's file that are not rows.
const queries = 1000

// A source describes a set, and what is asked of Freshet on it.
type source struct {
	name                       string
	dim                        int
	cosine                     bool
	search, load, size, memory measure.Target
}

var (
	searchTarget = measure.Target{Must: 1.5, Aim: 4}
	loadTarget   = measure.Target{Must: 10, Aim: 30}
	sizeTarget   = measure.Target{Must: 100.0 / 3, Aim: 100.0 / 16, Ceiling: true}

	sources = []source{
		{name: "text", dim: 384, cosine: true, search: searchTarget, load: loadTarget, size: sizeTarget},
		{name: "glove", dim: 100, cosine: true, search: searchTarget},
		{name: "clustered", dim: dataset.Dim, search: searchTarget},
		{name: "wide", dim: 768, cosine: true, search: measure.Target{Must: 2.5, Aim: 5}, load: loadTarget, size: sizeTarget,
			memory: measure.Target{Must: 2, Ceiling: true}},
	}
)

// A set is the vectors of a source at the run's scale. They are mapped from a
// file, so they are no part of the process's anonymous memory.
type set struct {
	*bench
	source
	file, dir string // of the vectors, and of what is cached about them
	// loaded asks for all rows. churned asks for those that outlive the churn, by
	// their place in the set, which is no longer their key.
	loaded, churned *quiz.Quiz
	// The churn gives each changed key the vector of the next, and then deletes.
	changed, deleted []int64
	places           []int64 // of each key's vector after the churn
}

func (b *bench) openSet(src source) (*set, error) {
	s := &set{bench: b, source: src}
	values, rows, err := s.mapFile()
	if err != nil {
		return nil, err
	}
	s.dir = filepath.Join(b.cache, fmt.Sprintf("%s-%d", s.name, rows))
	all := dataset.WithTopics(s.dim, values)
	s.loaded = &quiz.Quiz{Rows: all.Slice(0, rows), Queries: all.Slice(all.Len()-queries, all.Len()), Cosine: s.cosine}

	s.changed, s.deleted = dataset.Churn(rows)
	s.places = dataset.FirstKeys(rows)
	for i, key := range s.changed {
		s.places[key] = s.changed[(i+1)%len(s.changed)]
	}
	dead := make([]bool, rows)
	for _, place := range s.placesOf(s.deleted) {
		dead[place] = true
	}
	s.churned = new(*s.loaded)
	s.churned.Allows = func(_ int, place int64) bool { return !dead[place] }

	// Among so many, K outlive the churn.
	nearest, err := cachedJSON(s.path("nearest.json"), func() ([][]int64, error) { return s.loaded.Nearest(4 * quiz.K), nil })
	if err != nil {
		return nil, err
	}
	for _, places := range nearest {
		s.loaded.Answers = append(s.loaded.Answers, slices.Clone(places[:quiz.K]))
		s.churned.Answers = append(s.churned.Answers, slices.DeleteFunc(places, func(p int64) bool { return dead[p] })[:quiz.K:quiz.K])
	}
	return s, nil
}

// mapFile maps the set's file for the life of the process, and says how many of its rows to use.
func (s *set) mapFile() (values []float32, rows int, err error) {
	s.file = filepath.Join(s.cache, fmt.Sprintf("%s-%d.f32", s.name, s.dim))
	generated := s.name == "clustered"
	if generated {
		n := s.Scaled(1_000_000)
		s.file = filepath.Join(s.cache, fmt.Sprintf("%s-%d", s.name, n), "vectors.f32")
		err := cached(s.file, func(path string) error {
			return os.WriteFile(path, arrow.GetBytes(append(dataset.Clustered(n, 1), dataset.Clustered(queries, 2)...)), 0o644)
		})
		if err != nil {
			return nil, 0, err
		}
	}
	f, err := os.Open(s.file)
	if err != nil {
		return nil, 0, fmt.Errorf("%w\n(run python sets/make.py %s %s, or pass -sets)", err, s.cache, s.name)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, 0, err
	}
	size, rowBytes := int(info.Size()), 4*s.dim
	if rows = size/rowBytes - queries; size%rowBytes != 0 || rows <= 0 {
		return nil, 0, fmt.Errorf("%s does not hold more than %d whole vectors of %d values", s.file, queries, s.dim)
	}
	if !generated {
		rows = s.Capped(rows)
	}
	data, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	return arrow.GetData[float32](data), rows, err
}

func (s *set) rows() int { return s.loaded.Rows.Len() }

func (s *set) path(name string) string { return filepath.Join(s.dir, name) }

// placesOf returns the places of some keys' vectors after the churn.
func (s *set) placesOf(keys []int64) []int64 {
	places := make([]int64, len(keys))
	for i, key := range keys {
		places[i] = s.places[key]
	}
	return places
}

// cached has build make a file or folder, unless it is there. It gets its name
// only once it is whole, and a run waits for another that is making it.
func cached(path string, build func(partial string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		log.Printf("waiting for another run to make %s", path)
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
			return err
		}
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	log.Printf("making %s", path)
	partial := path + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := build(partial); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// cachedJSON returns a value that is computed only once.
func cachedJSON[T any](path string, compute func() (T, error)) (value T, err error) {
	err = cached(path, func(partial string) error {
		value, err := compute()
		if err != nil {
			return err
		}
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		return os.WriteFile(partial, text, 0o644)
	})
	if err != nil {
		return value, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}
