//go:build linux

package main

import (
	"fmt"

	"github.com/jackc/pgx/v5"
)

const waiting = "waiting for the server to finish a transaction"

// hold runs a transaction as far as where the stream has it and the catalog does not.
// Every commit passes through that state, and one that waits for an absent standby stays in it.
func (p *pair) hold(script string) (finish func()) {
	p.t.Helper()
	ctx := p.t.Context()
	conn, err := pgx.Connect(ctx, p.url+"?synchronous_commit=on")
	check(p.t, err)
	pid, done := conn.PgConn().PID(), make(chan error, 1)
	go func() {
		defer conn.Close(ctx)
		_, err := conn.Exec(ctx, script)
		done <- err
	}()
	for len(p.names("SELECT wait_event FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'SyncRep'", pid)) == 0 {
		if len(done) > 0 {
			p.t.Fatalf("the commit was not held: %v", <-done)
		}
	}
	return func() {
		p.exec(fmt.Sprintf("SELECT pg_cancel_backend(%d)", pid)) // which ends the wait, not the commit
		check(p.t, <-done)
	}
}

func testUnfinishedTables(p *pair) {
	p.exec(`DROP PUBLICATION freshet; CREATE PUBLICATION freshet FOR TABLES IN SCHEMA public;
		CREATE SCHEMA s; CREATE TABLE s.u (id int PRIMARY KEY)`)
	mirror := p.start()
	mirror.await("following")
	for _, script := range []string{
		`CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, 'one')`,
		`ALTER TABLE t ADD b int DEFAULT 7; INSERT INTO t VALUES (2)`,
		`ALTER TABLE t DROP a, ADD c text; INSERT INTO t VALUES (3, 3, 'three')`,
		`DROP TABLE t; CREATE TABLE t (day date PRIMARY KEY); INSERT INTO t VALUES ('2000-01-01')`,
		`ALTER PUBLICATION freshet ADD TABLES IN SCHEMA s; INSERT INTO s.u VALUES (1)`,
	} {
		finish := p.hold(script)
		mirror.await(waiting)
		finish()
		mirror.reach(p.now())
		p.compare()
	}
}

// testUnfinishedPublication writes to a table while another transaction adds it to the publication.
func testUnfinishedPublication(p *pair) {
	p.exec(`DROP PUBLICATION freshet; CREATE PUBLICATION freshet; CREATE TABLE t (id int PRIMARY KEY)`)
	mirror := p.start()
	mirror.await("following")
	finish := p.hold(`ALTER PUBLICATION freshet ADD TABLE t`)
	p.exec(`INSERT INTO t VALUES (1)`)
	mirror.await(waiting)
	finish()
	mirror.await(`table "t" was added`)
}
