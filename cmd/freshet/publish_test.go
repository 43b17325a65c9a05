package main

import (
	"os"
	"path/filepath"
	"testing"
)

// testdata/script/publish.txtar has the rest.
func TestPublishToS3(t *testing.T) {
	dir, mirror := t.TempDir(), serveS3(t).URL+"/items"
	db, file := filepath.Join(dir, "db"), filepath.Join(dir, "rows.csv")
	for _, rows := range []string{"id,name\n1,apple\n2,pear\n", "id,name\n2,lime\n"} {
		if err := os.WriteFile(file, []byte(rows), 0o600); err != nil {
			t.Fatal(err)
		}
		mustRun(t, "ingest", db, "items", file, "--key", "id")
		mustRun(t, "publish", db, "items", mirror)
	}
	if got := mustRun(t, "lake", "scan", mirror, "--format", "csv", "--where", "id = 2"); got != "id,name\n2,lime\n" {
		t.Errorf("got %q", got)
	}
}
