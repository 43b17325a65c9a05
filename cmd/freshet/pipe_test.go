package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/freshet-db/freshet/internal/testing/s3test"
)

// running is a command line that goes on in this process.
type running struct {
	stdin     *io.PipeWriter
	stdout    *bufio.Scanner
	interrupt func()
	wait      func() (stderr string, status int)
}

func start(t *testing.T, args ...string) *running {
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	output, stdout := io.Pipe()
	var stderr strings.Builder
	status, done := 0, make(chan struct{})
	go func() {
		defer close(done)
		status = run(ctx, args, stdin, stdout, &stderr)
		stdin.Close()
		stdout.Close()
	}()
	t.Cleanup(func() { output.Close(); <-done })
	return &running{feed, bufio.NewScanner(output), interrupt, func() (string, int) { <-done; return stderr.String(), status }}
}

func (r *running) send(t *testing.T, text string) {
	t.Helper()
	if _, err := io.WriteString(r.stdin, text); err != nil {
		t.Fatal(r.wait())
	}
}

func (r *running) expect(t *testing.T, line string) {
	t.Helper()
	if !r.stdout.Scan() {
		t.Fatal(r.wait())
	} else if r.stdout.Text() != line {
		t.Fatalf("got %s, want %s", r.stdout.Text(), line)
	}
}

// awaitRows returns once a table has some rows. Until it exists, there is nothing to follow.
func awaitRows(t *testing.T, count string, scan ...string) {
	for range time.Tick(20 * time.Millisecond) {
		if stdout, _, _ := tryCommand(t, nil, append([]string{"scan", "--count"}, scan...)...); stdout == count+"\n" {
			return
		}
	}
}

func TestAPipeIsCommittedAsItArrives(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, second, bad, badLine, lastLine string }{
		"jsonl": {`{"id":1,"n":10}` + "\n" + `{"id":2,`, `"n":20}` + "\n", `{"id":3,"n":1.5}` + "\n", "3", "2"},
		"csv":   {"id,n\n1,10\n2,2", "0\n", "3,1.5\n", "4", "3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := filepath.Join(t.TempDir(), "db")
			ingest := start(t, "ingest", db, "t", "-", "--key", "id")
			ingest.send(t, c.first)
			awaitRows(t, "1", db, "t")
			follow := start(t, "changes", db, "t", "--follow")
			follow.expect(t, `{"id":1,"n":10,"_op":"upsert"}`)
			ingest.send(t, c.second)
			follow.expect(t, `{"id":2,"n":20,"_op":"upsert"}`)

			for _, beside := range [][]string{{"tag", "create", db, "a"}, {"branch", "create", db, "b"}, {"gc", db}, {"verify", db}, {"copy", db, db + "2"}} {
				mustRun(t, beside...)
			}
			if _, stderr, status := tryCommand(t, nil, "flush", db, "--takeover"); status != 1 || !strings.Contains(stderr, "another writer") {
				t.Errorf("a second writer: exit status %d: %s", status, stderr)
			}

			ingest.send(t, c.bad)
			want := "standard input line " + c.badLine + `: column "n": "1.5" is not an int64: digits would be lost; the 2 rows up to and including standard input line ` + c.lastLine + " were written"
			if stderr, status := ingest.wait(); status != 1 || !strings.Contains(stderr, want) || !strings.Contains(stderr, "has not ended") {
				t.Errorf("a row that does not fit: exit status %d: %s", status, stderr)
			}
			follow.interrupt()
			if stderr, status := follow.wait(); status != 0 || !strings.HasPrefix(stderr, "cursor: ") {
				t.Errorf("an interrupted --follow: exit status %d: %s", status, stderr)
			}
		})
	}
}

// On an object store, a writer that did not close would keep the next one out.
func TestInterruptAndTakeover(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("one process cannot interrupt another")
	}
	db := s3test.Start(t, nil).URL + "/db"
	mustRun(t, "ingest", db, "t", "../../examples/data/prices.csv", "--key", "id")
	ingestUntil := func(signal os.Signal, branch, row, count string) string {
		ingest := exec.CommandContext(t.Context(), "freshet", "ingest", db, "t", "-", "--branch", branch)
		var stderr strings.Builder
		ingest.Stderr = &stderr
		stdin, err := ingest.StdinPipe()
		if err == nil {
			err = ingest.Start()
		}
		if err == nil {
			_, err = io.WriteString(stdin, row+"\n")
		}
		if err != nil {
			t.Fatal(err)
		}
		awaitRows(t, count, db, "t", "--branch", branch)
		if err := ingest.Process.Signal(signal); err != nil || ingest.Wait() == nil {
			t.Fatalf("the signal had no effect: %v", err)
		}
		return stderr.String()
	}

	if stderr := ingestUntil(os.Interrupt, "main", `{"id":7}`, "3"); !strings.Contains(stderr, "interrupted; only the row at standard input line 1 was written") {
		t.Errorf("after an interrupt: %s", stderr)
	}
	mustRun(t, "flush", db)

	ingestUntil(os.Kill, "main", `{"id":8}`, "4")
	if _, stderr, status := tryCommand(t, nil, "flush", db); status != 1 || !strings.Contains(stderr, "--takeover") {
		t.Errorf("after a kill: exit status %d: %s", status, stderr)
	}
	mustRun(t, "flush", db, "--takeover")
	if got := mustRun(t, "scan", db, "t", "--count"); got != "4\n" {
		t.Errorf("after the takeover there are %s rows", got)
	}

	mustRun(t, "branch", "create", db, "fork")
	ingestUntil(os.Kill, "fork", `{"id":9}`, "5")
	if _, stderr, status := tryCommand(t, nil, "branch", "delete", db, "fork"); status != 1 || !strings.Contains(stderr, "--takeover") {
		t.Errorf("deleting the branch of a killed writer: exit status %d: %s", status, stderr)
	}
	mustRun(t, "branch", "delete", db, "fork", "--takeover")
}
