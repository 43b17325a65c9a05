package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// The scripts' inputs fit in memory. These have several batches, and go through a bulk write's files.
func TestLargeAtomicIngests(t *testing.T) {
	t.Parallel()
	const rows, groupRows = 70_000, 1000
	db := filepath.Join(t.TempDir(), "db")
	ingest := func(version, first int, last, want string, flags ...string) {
		t.Helper()
		input := []byte("doc,n,v\n")
		for i := range rows {
			input = fmt.Appendf(input, "%d,%d,%d\n", i/groupRows, first+i%groupRows, version)
		}
		args := append([]string{"ingest", db, "t", "-", "--key=doc,n", "--order-by=v", "--memtable-size=1MiB"}, flags...)
		if _, said, _ := tryCommand(t, strings.NewReader(string(input)+last), args...); !strings.Contains(said, want) {
			t.Fatalf("%s said %q, want %q", flags, said, want)
		}
	}
	ingest(1, 0, ",0,1\n", "nothing was written", "--if-absent")
	if tables := infoOf(t, db).Tables; len(tables) > 0 {
		t.Fatalf("a failed ingest left %v", tables)
	}
	ingest(1, 0, "0,0,1\n", "wrote 70,001 rows", "--if-absent")
	ingest(9, 0, "99,0,9\n", "line 70,002: key doc=99, n=0 has no row", "--if=v = 1")
	ingest(3, 1, "", "wrote 70,000 rows; deleted 70 rows", "--replace-by=doc")
	ingest(2, 2, "", "wrote 0 rows; skipped 70,000 late rows", "--replace-by=doc")
	if got := strings.TrimSpace(mustRun(t, "scan", db, "t", "--where=v = 3", "--count")); got != "70000" {
		t.Errorf("%s rows have the newest version", got)
	}
}
