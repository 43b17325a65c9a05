//go:build linux

package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/freshet-db/freshet"
)

// A pair is a new database of the server, with a publication of all its tables, and its mirror.
type pair struct {
	t        *testing.T
	url, dir string
	sql      *pgx.Conn
}

var databases int

func newPair(t *testing.T, server string) *pair {
	databases++
	name := fmt.Sprint("db", databases)
	admin, err := pgx.Connect(t.Context(), server+"postgres")
	check(t, err)
	defer admin.Close(t.Context())
	_, err = admin.Exec(t.Context(), "CREATE DATABASE "+name)
	check(t, err)

	p := &pair{t: t, url: server + name, dir: t.TempDir()}
	p.sql, err = pgx.Connect(t.Context(), p.url+"?default_query_exec_mode=describe_exec&IntervalStyle=iso_8601")
	check(t, err)
	t.Cleanup(func() { p.sql.Close(t.Context()) })
	p.exec("CREATE PUBLICATION freshet FOR ALL TABLES")
	return p
}

// exec runs each script as a transaction.
func (p *pair) exec(scripts ...string) {
	p.t.Helper()
	for _, script := range scripts {
		_, err := p.sql.Exec(p.t.Context(), script)
		check(p.t, err)
	}
}

func (p *pair) start(flags ...string) *process {
	self, err := os.Executable()
	check(p.t, err)
	return spawn(p.t, nil, syscall.SIGKILL, self, append(flags, "-dir", p.dir, p.url)...)
}

// now returns the end of the source's log.
func (p *pair) now() (lsn pglogrepl.LSN) {
	check(p.t, p.sql.QueryRow(p.t.Context(), "SELECT pg_current_wal_lsn()::text").Scan(&lsn))
	return lsn
}

// catchUp runs a mirror until it has all that the source has, kills it, and compares them.
func (p *pair) catchUp(flags ...string) {
	p.t.Helper()
	end, mirror := p.now(), p.start(flags...)
	mirror.reach(end)
	mirror.kill()
	p.compare()
}

func (p *pair) read(fn func(*freshet.DB)) {
	p.t.Helper()
	db, err := freshet.Open(p.t.Context(), p.dir, freshet.WithReadOnly())
	check(p.t, err)
	defer db.Close()
	fn(db)
}

func (p *pair) names(query string, args ...any) []string {
	rows, _ := p.sql.Query(p.t.Context(), query, args...)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	check(p.t, err)
	slices.Sort(names)
	return names
}

// compare requires that both have the same tables, columns and rows.
func (p *pair) compare() {
	p.t.Helper()
	p.read(func(db *freshet.DB) {
		want := p.names("SELECT replace(schemaname || '.', 'public.', '') || tablename FROM pg_publication_tables WHERE pubname = 'freshet'")
		if !slices.Equal(db.Tables(), want) {
			p.t.Fatalf("the mirror has the tables %q, want %q", db.Tables(), want)
		}
		for _, name := range want {
			table, err := db.Table(name)
			check(p.t, err)
			p.compareTable(table)
		}
	})
}

// compareTable reads the source in the binary format, so it shares no decoding with the mirror.
func (p *pair) compareTable(table *freshet.Table) {
	t, ctx := p.t, p.t.Context()
	spec, err := table.Spec()
	check(t, err)
	var names, selected []string
	for _, f := range spec.Schema.Fields() {
		cast := map[arrow.Type]string{arrow.STRING: "::text", arrow.DECIMAL128: "::text"}[f.Type.ID()]
		names, selected = append(names, f.Name), append(selected, pgx.Identifier{f.Name}.Sanitize()+cast)
	}
	columns := p.names("SELECT attname FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''", table.Name())
	if !slices.Equal(slices.Sorted(slices.Values(names)), columns) {
		t.Fatalf("%s has the columns %q, want %q", table.Name(), names, columns)
	}
	rows, _ := p.sql.Query(ctx, "SELECT "+strings.Join(selected, ", ")+" FROM "+table.Name())
	defer rows.Close()
	for rows.Next() {
		want, err := rows.Values()
		check(t, err)
		var key []any
		for _, name := range spec.Key {
			key = append(key, want[slices.Index(names, name)])
		}
		got, ok, err := table.Get(ctx, key...)
		check(t, err)
		if !ok {
			t.Fatalf("%s lacks the row %.80v", table.Name(), key)
		}
		for i, name := range names {
			if got, want := spell(got.Value(name)), spell(want[i]); got != want {
				t.Fatalf("%s, row %.80s: %s is %.200s, want %.200s", table.Name(), fmt.Sprint(key), name, got, want)
			}
		}
	}
	check(t, rows.Err())
	count, err := table.Count(ctx, freshet.Query{})
	check(t, err)
	if want := rows.CommandTag().RowsAffected(); count != want {
		t.Fatalf("%s has %d rows, want %d", table.Name(), count, want)
	}
}

// spell writes a value of either side in one way.
func spell(v any) string {
	switch v := v.(type) {
	case string:
		return "'" + v + "'"
	case [16]byte:
		return spell(v[:])
	case time.Time:
		switch {
		case v.Equal(time.UnixMicro(math.MaxInt64)) || v.Unix() == math.MaxInt32*86400:
			return pgtype.Infinity.String()
		case v.Equal(time.UnixMicro(-math.MaxInt64)) || v.Unix() == -math.MaxInt32*86400:
			return pgtype.NegativeInfinity.String()
		}
		return v.UTC().String()
	case []any:
		list := "["
		for _, element := range v {
			list += spell(element) + ","
		}
		return list + "]"
	}
	return fmt.Sprint(v)
}
