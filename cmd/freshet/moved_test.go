package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/freshet-db/freshet/internal/testing/s3test"
)

func TestDatabaseOnAStoreThatIgnoresIfNoneMatch(t *testing.T) {
	var ignoring atomic.Bool
	db := s3test.Start(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if ignoring.Load() {
				r.Header.Del("If-None-Match")
			}
			next.ServeHTTP(w, r)
		})
	}).URL + "/db"
	mustRun(t, "ingest", db, "items", "../../examples/data/items.jsonl", "--key", "id")
	rows := mustRun(t, "scan", db, "items")

	ignoring.Store(true)
	for _, args := range [][]string{{"flush", db, "--takeover"}, {"upgrade", db}, {"gc", db}, {"tag", "create", db, "x"}} {
		if _, stderr, status := tryCommand(t, nil, args...); status != 1 || !strings.Contains(stderr, "If-None-Match") {
			t.Errorf("%v: exit status %d: %s", args, status, stderr)
		}
	}
	saved := t.TempDir()
	mustRun(t, "copy", db, saved)
	if got := mustRun(t, "scan", saved, "items"); got != rows {
		t.Errorf("the copy has\n%s\nwant\n%s", got, rows)
	}
	if info := mustRun(t, "info", saved); !strings.Contains(info, "format 2") {
		t.Errorf("info does not give the format:\n%s", info)
	}
}
