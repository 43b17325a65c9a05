package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/freshet-db/freshet"
)

const kills = 50

// entry is a row of the tables that are written while their writer is killed.
type entry struct {
	ID    int64
	Batch int64
	Text  string
}

var killedTables = []string{"left", "right"}

// batchFor returns what the n-th batch does to a table: it writes some rows, then deletes a key.
func batchFor(n int64, table int) (rows []entry, deleted int64) {
	r := rand.New(rand.NewPCG(uint64(n), uint64(table)))
	for range 1 + r.IntN(40) {
		rows = append(rows, entry{r.Int64N(300), n, strings.Repeat("x", r.IntN(100))})
	}
	return rows, r.Int64N(300)
}

// endlessWriter writes batch after batch to two tables. It prints the number of each once it is
// acknowledged, with the flushes and compactions so far.
func endlessWriter() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	db, err := freshet.Open(ctx, os.Args[1], freshet.WithMemtableSize(8<<10), freshet.WithRetention(0))
	check(err)
	offsets, err := db.Offsets(ctx)
	check(err)
	for n := offsets["batches"] + 1; ; n++ {
		var b freshet.Batch
		for i, name := range killedTables {
			table, err := db.Table(name)
			check(err)
			rows, deleted := batchFor(n, i)
			upserts, err := freshet.FromStructs(table, rows)
			check(err)
			deletes, err := freshet.FromStructs(table, []entry{{ID: deleted}})
			check(err)
			b.Upsert(table, upserts)
			b.Delete(table, deletes)
		}
		b.Advance("batches", n-1, n)
		_, err := db.Write(ctx, &b)
		check(err)
		stats := db.Stats()
		fmt.Println(n, stats.Flushes, stats.Compactions)
	}
}

// history is what the tables must hold after some number of batches.
type history struct {
	batches int64
	deletes bool
	tables  []map[int64]entry
}

func newHistory(t *testing.T, db string, tables int, deletes bool) *history {
	h := &history{deletes: deletes}
	for _, name := range killedTables[:tables] {
		h.tables = append(h.tables, map[int64]entry{})
		header := strings.NewReader("id,batch,text\n")
		if _, stderr, status := tryCommand(t, header, "ingest", db, name, "-", "--key", "id", "--type", "id=int64", "--type", "batch=int64"); status != 0 {
			t.Fatal(stderr)
		}
	}
	return h
}

// check fails unless the database holds every acknowledged batch, at most one more, and no part of any other.
func (h *history) check(t *testing.T, db string, acknowledged int64) {
	t.Helper()
	stored := infoOf(t, db).Offsets["batches"]
	if stored < acknowledged || stored > acknowledged+1 {
		t.Fatalf("%d batches were acknowledged, and %d are stored", acknowledged, stored)
	}
	for i, want := range h.tables {
		for n := h.batches + 1; n <= stored; n++ {
			rows, deleted := batchFor(n, i)
			for _, row := range rows {
				want[row.ID] = row
			}
			if h.deletes {
				delete(want, deleted)
			}
		}
		got, rows := map[int64]entry{}, decodeLines[entry](t, mustRun(t, "scan", db, killedTables[i]))
		for _, row := range rows {
			got[row.ID] = row
		}
		if len(rows) != len(want) || !maps.Equal(got, want) {
			t.Fatalf("after %d batches, table %s has\n%v\nand should have\n%v", stored, killedTables[i], got, want)
		}
	}
	h.batches = stored
}

// The sleeps in these tests choose the moment of a kill. Nothing is expected of how long anything takes.

func TestKillAWriterOfSeveralTables(t *testing.T) {
	t.Parallel()
	db, r := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(1, 2))
	h := newHistory(t, db, 2, true)
	var flushes, compactions int64
	for range kills {
		writer := exec.CommandContext(t.Context(), "endless-writer", db)
		var stderr strings.Builder
		writer.Stderr = &stderr
		stdout, err := writer.StdoutPipe()
		if err == nil {
			err = writer.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		acks, acknowledged, flushed, compacted := bufio.NewScanner(stdout), h.batches, int64(0), int64(0)
		read := func() bool {
			if !acks.Scan() {
				return false
			}
			_, err := fmt.Sscan(acks.Text(), &acknowledged, &flushed, &compacted)
			return err == nil
		}
		pause := 2 * time.Millisecond
		if r.IntN(5) == 0 {
			pause = 40 * time.Millisecond // from the start, to hit the recovery
		} else {
			for n := r.IntN(40); n >= 0 && read(); n-- {
			}
		}
		time.Sleep(time.Duration(r.Int64N(int64(pause))))
		_ = writer.Process.Kill()
		for read() {
		}
		if _ = writer.Wait(); stderr.Len() > 0 {
			t.Fatalf("the writer failed: %s", &stderr)
		}
		h.check(t, db, acknowledged)
		flushes, compactions = flushes+flushed, compactions+compacted
	}
	mustRun(t, "verify", db)
	t.Logf("%d kills among %d batches, %d flushes and %d compactions", kills, h.batches, flushes, compactions)
	if flushes == 0 || compactions == 0 {
		t.Error("the writers did not get as far as flushes and compactions")
	}
}

func TestKillIngest(t *testing.T) {
	t.Parallel()
	db, r := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(3, 4))
	h := newHistory(t, db, 1, false)
	var life time.Duration // of the last ingest that was left alone
	killed, landed := 0, 0
	for round := 0; killed < kills; round++ {
		n, input := h.batches+1, "id,batch,text\n"
		rows, _ := batchFor(n, 0)
		for _, row := range rows {
			input += fmt.Sprintf("%d,%d,%q\n", row.ID, row.Batch, row.Text)
		}
		ingest := exec.CommandContext(t.Context(), "freshet", "ingest", db, killedTables[0], "-",
			"--offset", fmt.Sprintf("batches:%d:%d", n-1, n), "--memtable-size", "2KiB")
		var stderr strings.Builder
		ingest.Stdin, ingest.Stderr = strings.NewReader(input), &stderr
		if err := ingest.Start(); err != nil {
			t.Fatal(err)
		}
		start, spared := time.Now(), round%4 == 0
		if !spared {
			time.Sleep(time.Duration(float64(life) * (0.4 + 0.6*r.Float64())))
			_ = ingest.Process.Kill()
		}
		err := ingest.Wait()
		if spared {
			life = time.Since(start)
		}
		switch {
		case err == nil:
			h.check(t, db, n)
		case spared || strings.Contains(stderr.String(), "freshet:"):
			t.Fatalf("%v: %s", err, &stderr)
		default:
			h.check(t, db, n-1)
			killed, landed = killed+1, landed+int(h.batches-n+1)
		}
	}
	mustRun(t, "verify", db)
	t.Logf("%d kills among %d batches; %d came after the batch was durable", killed, h.batches, landed)
}
