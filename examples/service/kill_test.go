package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/freshet-db/freshet"
)

func TestKilledTwentyTimes(t *testing.T) {
	const kills, perLife = 20, 400
	rng := rand.New(rand.NewPCG(1, 2))
	steps := generate(rng, (kills+1)*perLife)
	b, err := startBroker(t.Context(), t.TempDir(), nil)
	check(t, err)
	defer b.close()
	dir := t.TempDir()
	// The memtable is small enough for kills to meet flushes and compactions.
	args := []string{"-dir", dir, "-nats", b.server.ClientURL(), "-batch=16", "-memtable=16384"}

	published, midStream := 0, 0
	publish := func() {
		for _, s := range steps[published : published+perLife] {
			check(t, b.publish(t.Context(), []string{s.json}))
		}
		published += perLife
	}
	for life := range kills {
		publish()
		p := start(t, args...)
		p.reach(life*perLife + 1 + rng.IntN(perLife*3/4))
		p.kill()
		offset, _ := compare(t, dir, steps)
		if offset < p.offset {
			t.Fatalf("kill %d: offset %d was acknowledged, and %d is stored", life+1, p.offset, offset)
		}
		if offset < published {
			midStream++
		}
	}
	if midStream == 0 {
		t.Error("no kill found the service with events left to apply")
	}

	p := start(t, args...)
	publish()
	p.reach(len(steps))
	p.kill()
	offset, stats := compare(t, dir, steps)
	if offset != len(steps) {
		t.Errorf("the final offset is %d, want %d", offset, len(steps))
	}
	if stats.Tables[0].Generations == 0 {
		t.Error("nothing was flushed")
	}
	m := modelOf(steps)
	if m.late == 0 || m.ties == 0 || m.missing == 0 || len(m.rejects) == 0 {
		t.Error("the stream lacks a kind of event")
	}
	t.Logf("%d of %d kills in mid-stream; %d events: %d late, %d ties, %d patches of nothing, %d bad; %d rows; manifest version %d",
		midStream, kills, len(steps), m.late, m.ties, m.missing, len(m.rejects), len(m.rows), stats.Version)
}

// compare checks that the database is the model of the steps up to its offset.
// It opens it read-only, which leaves recovery to the next process.
func compare(t *testing.T, dir string, steps []step) (offset int, stats freshet.Stats) {
	t.Helper()
	db, err := freshet.Open(t.Context(), filepath.Join(dir, "db"), freshet.WithReadOnly())
	check(t, err)
	defer db.Close()
	offsets, err := db.Offsets(t.Context())
	check(t, err)
	offset = int(offsets[streamName])
	want := modelOf(steps[:offset])

	rows := readAll[row](t, db, "products")
	if len(rows) != len(want.rows) {
		t.Fatalf("offset %d: %d products, want %d", offset, len(rows), len(want.rows))
	}
	for _, got := range rows {
		if !reflect.DeepEqual(got, want.rows[got.ID]) {
			t.Fatalf("offset %d: got %+v, want %+v", offset, got, want.rows[got.ID])
		}
		delete(want.rows, got.ID)
	}
	rejects := map[int64]string{}
	for _, r := range readAll[reject](t, db, "rejects") {
		rejects[r.Sequence] = string(r.Data)
	}
	if !maps.Equal(rejects, want.rejects) {
		t.Fatalf("offset %d: the rejects are %v, want %v", offset, rejects, want.rejects)
	}
	return offset, db.Stats()
}

func readAll[T any](t *testing.T, db *freshet.DB, name string) (rows []T) {
	t.Helper()
	table, err := db.Table(name)
	check(t, err)
	for r, err := range freshet.ScanStructs[T](t.Context(), table, freshet.Query{}) {
		check(t, err)
		rows = append(rows, r)
	}
	return rows
}

type row struct {
	ID        int64     `json:"id"`
	Version   int64     `json:"version"`
	Title     string    `json:"title"`
	Price     float64   `json:"price"`
	Embedding []float32 `json:"embedding"`
}

// A step is a message and what it means. A bad one has no op.
type step struct {
	Op string `json:"op"`
	row
	json string
}

var badEvents = []string{
	``,
	"\xff\x00 not JSON",
	`{"op": "merge", "id": 1, "version": 99999}`,
	`{"op": "upsert", "id": 1, "version": 99999, "prise": 3}`,
	`{"op": "delete", "id": 1, "version": 99999} {}`,
	// Only the table refuses these.
	`{"op": "upsert", "id": 1, "version": 99999, "embedding": [1, 2, 3]}`,
	`{"op": "reprice", "id": 2, "price": 3}`,
	`{"op": "delete", "version": 99999}`,
}

// generate returns a stream in which versions rise, but out of order and with
// ties, and in which messages come again. New keys keep appearing and old ones
// fall quiet, so that later events do not paper over a lost one.
func generate(rng *rand.Rand, n int) (steps []step) {
	for i := range n {
		s := step{Op: "upsert", row: row{
			ID: int64(i/8 + rng.IntN(30)), Version: int64(i/60 + rng.IntN(4)),
			Title: fmt.Sprint("item ", i), Price: float64(i) / 4,
			Embedding: []float32{rng.Float32(), rng.Float32(), rng.Float32(), rng.Float32()},
		}}
		switch roll := rng.IntN(100); {
		case roll < 3:
			s = step{json: badEvents[rng.IntN(len(badEvents))]}
		case roll < 18 && i > 0:
			s = steps[i-1-rng.IntN(min(i, 500))]
		case roll < 38:
			s.Op = "reprice"
		case roll < 50:
			s.Op = "delete"
		}
		if s.Op != "" {
			data, _ := json.Marshal(s)
			s.json = string(data)
		}
		steps = append(steps, s)
	}
	return steps
}

// A model is what a stream leaves behind, by the rules of docs/ingestion.md.
type model struct {
	rows                map[int64]row
	rejects             map[int64]string // by sequence
	late, ties, missing int
}

func modelOf(steps []step) model {
	m := model{rows: map[int64]row{}, rejects: map[int64]string{}}
	newest := map[int64]int64{} // deletes included
	for i, s := range steps {
		old, live := m.rows[s.ID]
		version, seen := newest[s.ID]
		switch {
		case s.Op == "":
			m.rejects[int64(i+1)] = s.json
			continue
		case seen && s.Version < version:
			m.late++
			continue
		case s.Op == "reprice" && !live:
			m.missing++
			continue
		case s.Op == "reprice":
			old.Version, old.Price = s.Version, s.Price
			m.rows[s.ID] = old
		case s.Op == "upsert":
			m.rows[s.ID] = s.row
		case s.Op == "delete":
			delete(m.rows, s.ID)
		}
		if seen && s.Version == version {
			m.ties++
		}
		newest[s.ID] = s.Version
	}
	return m
}
