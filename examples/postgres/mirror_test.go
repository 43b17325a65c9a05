//go:build linux

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/freshet-db/freshet"
)

func TestPostgres(t *testing.T) {
	server := startServer(t, "absent")
	t.Run("types", func(t *testing.T) { testTypes(newPair(t, server)) })
	t.Run("keys", func(t *testing.T) { testKeys(newPair(t, server)) })
	for _, pace := range []string{"in step", "behind"} {
		t.Run("schema/"+pace, func(t *testing.T) { testSchema(newPair(t, server), pace == "behind") })
	}
	t.Run("unfinished/tables", func(t *testing.T) { testUnfinishedTables(newPair(t, server)) })
	t.Run("unfinished/publication", func(t *testing.T) { testUnfinishedPublication(newPair(t, server)) })
	t.Run("any standby", func(t *testing.T) { newPair(t, startServer(t, "*")).start().await("name the standbys") })
	t.Run("kills", func(t *testing.T) { testKills(newPair(t, server)) })
	t.Run("large", func(t *testing.T) { testLarge(newPair(t, server)) })
	for _, r := range refusals {
		t.Run("stops/"+r.name, func(t *testing.T) { testRefusal(newPair(t, server), r) })
	}
}

// testTypes sends the same values through the copy and the stream.
func testTypes(p *pair) {
	const insert = `INSERT INTO things VALUES
		(gen_random_uuid(), true, -32768, 0.1, 0.1, -1234567890.12, 1e60 + 0.5, '{"b": [1, null], "a": "é"}', 'calm', '\x00ff',
			'2024-02-29 23:59:59.999999+05:30', '2024-02-29 01:02:03', '2024-02-29', '1 year 2 seconds',
			'{1,NULL,3}', '{"a,b","NULL",NULL,"","q\"\\"}', ARRAY[gen_random_uuid()], '{{1,2},{3,4}}', '{calm,cross}'),
		(gen_random_uuid(), false, 0, 'NaN', '-Infinity', 0, 'NaN', 'null', 'cross', '', 'infinity', '-infinity', 'infinity', '0', '{}', '{}', '{}', '{}', '{}'),
		(gen_random_uuid(), NULL, NULL, 'Infinity', 5e-324, NULL, '-Infinity', NULL, NULL, NULL,
			'0044-03-15 12:00+00 BC', '12345-01-01', '0044-03-15 BC', NULL, NULL, NULL, NULL, NULL, NULL)`
	p.exec(`CREATE TYPE mood AS ENUM ('calm', 'cross');
		CREATE TABLE things (id uuid PRIMARY KEY, flag bool, small int2, single float4, double float8, price numeric(12, 2), unbounded numeric,
			doc jsonb, mood mood, bytes bytea, instant timestamptz, clock timestamp, day date, span interval,
			numbers int[], words text[], ids uuid[], grid int[][], moods mood[], twice int GENERATED ALWAYS AS (small * 2) STORED)`, insert)
	p.catchUp()
	p.exec(insert)
	p.catchUp()
	p.read(func(db *freshet.DB) {
		things, err := db.Table("things")
		check(p.t, err)
		var types []string
		for _, f := range things.Schema().Fields() {
			types = append(types, f.Type.Name())
		}
		const want = "fixed_size_binary bool int16 float32 float64 decimal utf8 utf8 utf8 binary timestamp timestamp date32 utf8 list list list utf8 utf8"
		if got := strings.Join(types, " "); got != want {
			p.t.Errorf("the types are\n%s, want\n%s", got, want)
		}
	})
}

// toasted is a value that PostgreSQL keeps out of its row, since it does not compress.
const toasted = `(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)`

func testKeys(p *pair) {
	p.exec(`CREATE SCHEMA other;
		CREATE TABLE plain (id int PRIMARY KEY, n int, body text);
		CREATE TABLE other.whole (id int PRIMARY KEY, n int, body text);
		ALTER TABLE other.whole REPLICA IDENTITY FULL;
		CREATE TABLE indexed (id int NOT NULL, n int, body text, kind text NOT NULL DEFAULT 'a');
		CREATE UNIQUE INDEX identity ON indexed (kind, id) INCLUDE (n);
		ALTER TABLE indexed REPLICA IDENTITY USING INDEX identity;
		CREATE TABLE split (id int PRIMARY KEY, n int, body text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF split FOR VALUES FROM (0) TO (10);
		CREATE TABLE high PARTITION OF split DEFAULT;
		INSERT INTO split VALUES (1), (2), (11);
		ALTER PUBLICATION freshet SET (publish_via_partition_root);
		CREATE TABLE long (id text PRIMARY KEY, n int);
		INSERT INTO long VALUES (left(` + toasted + `, 2500), 0)`)
	p.catchUp()
	for _, table := range []string{"plain", "other.whole", "indexed"} {
		for _, script := range []string{
			`INSERT INTO @ VALUES (99, 0, 'gone')`,
			`TRUNCATE @; INSERT INTO @ SELECT i, 0, i || ` + toasted + ` FROM generate_series(1, 6) i; UPDATE @ SET n = 1 WHERE id < 3`,
			`UPDATE @ SET n = NULL WHERE id = 3`,
			`UPDATE @ SET id = 0 WHERE id = 1; UPDATE @ SET id = 1 WHERE id = 2; UPDATE @ SET id = 2, n = 7 WHERE id = 0`,
			`DELETE FROM @ WHERE id = 4; UPDATE @ SET id = 4, body = NULL WHERE id = 5`,
			`BEGIN; DELETE FROM @; ROLLBACK`,
		} {
			p.exec(strings.ReplaceAll(script, "@", table))
		}
	}
	p.exec(`UPDATE long SET n = 1`, `UPDATE split SET id = 12 WHERE id = 2`)
	p.catchUp()
	p.exec(`UPDATE plain SET id = id + 10`, `UPDATE other.whole SET n = 9`, `TRUNCATE indexed, long`)
	p.catchUp()
}

// testSchema changes tables under a running mirror, or all while it is down, so
// that the catalog is far ahead of each message.
func testSchema(p *pair, behind bool) {
	p.exec(`CREATE TABLE t (id int PRIMARY KEY, gone int, a text NOT NULL, b text, n int, price numeric(6, 2));
		ALTER TABLE t DROP gone;
		INSERT INTO t SELECT i, 'a' || i, i || ` + toasted + `, i, i FROM generate_series(1, 20) i;
		CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1);
		CREATE TABLE v (id text PRIMARY KEY); INSERT INTO v VALUES ('one')`)
	mirror := p.start()
	mirror.await("following")
	if behind {
		mirror.kill()
	}
	for _, script := range []string{
		`UPDATE t SET n = -1 WHERE id = 1; ALTER TABLE t ALTER n TYPE bigint, ALTER price TYPE numeric(12, 4); UPDATE t SET n = 1e12, price = 0.0001 WHERE id = 2`,
		`DELETE FROM t WHERE id = 20; ALTER TABLE t ALTER id TYPE bigint; UPDATE t SET id = 1e12 WHERE id = 3; DELETE FROM t WHERE id = 19`,
		`ALTER TABLE t ADD bare int; UPDATE t SET bare = 1 WHERE id = 4`,
		`ALTER TABLE t ADD tier text NOT NULL DEFAULT 'a "b"', ADD tags int[] DEFAULT '{1,2}', ADD since timestamptz DEFAULT now();
			ALTER TABLE t ALTER tier SET DEFAULT 'later'; UPDATE t SET tags = NULL WHERE id = 5; INSERT INTO t (id, a) VALUES (21, '')`,
		`UPDATE t SET a = 'before' WHERE id = 6; ALTER TABLE t RENAME a TO c; UPDATE t SET c = 'after' WHERE id = 7`,
		`ALTER TABLE t ALTER c DROP NOT NULL; UPDATE t SET c = NULL WHERE id = 8`,
		`ALTER TABLE t RENAME b TO x; ALTER TABLE t RENAME c TO b; ALTER TABLE t RENAME x TO c; ALTER TABLE t RENAME id TO key; UPDATE t SET n = 0 WHERE key = 9`,
		`ALTER TABLE t DROP bare, ADD fresh int; UPDATE t SET fresh = 2 WHERE key = 10`,
		`ALTER TABLE t RENAME TO renamed; UPDATE renamed SET n = 0 WHERE key = 11`,
		`ALTER TABLE u RENAME TO x; ALTER TABLE v RENAME TO u; ALTER TABLE x RENAME TO v; INSERT INTO u VALUES ('two'); INSERT INTO v VALUES (2)`,
		`CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)`,
		`DROP TABLE t; CREATE TABLE t (day date PRIMARY KEY); INSERT INTO t VALUES ('2000-01-01')`,
	} {
		p.exec(script)
		if !behind {
			mirror.reach(p.now())
			p.compare()
		}
	}
	if behind {
		p.catchUp()
		return
	}
	check(p.t, mirror.cmd.Process.Signal(syscall.SIGTERM))
	check(p.t, mirror.wait())
}

// testKills kills the mirror amid small transactions. Each keeps the sum at zero, and moves a row,
// which would go wrong if it were applied twice. Some also rename a column halfway.
func testKills(p *pair) {
	p.exec(`CREATE TABLE accounts (id int PRIMARY KEY, balance int, note0 text);
		INSERT INTO accounts SELECT i, 0, i || ` + toasted + ` FROM generate_series(0, 19) i`)
	p.catchUp()
	for round := range 8 {
		p.exec(fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..200 LOOP
			UPDATE accounts SET balance = balance + i, id = -1 WHERE id = i %% 20;
			IF i = 60 THEN ALTER TABLE accounts RENAME note%d TO note%d; END IF;
			UPDATE accounts SET balance = balance - i, id = i %% 20 WHERE id = (i + 7) %% 20;
			UPDATE accounts SET id = (i + 7) %% 20 WHERE id = -1;
			COMMIT;
		END LOOP; END $$`, round, round+1))
		mirror := p.start()
		mirror.await([]string{"applied", "following", "applied"}[round%3])
		mirror.kill()
		p.read(func(db *freshet.DB) {
			accounts, err := db.Table("accounts")
			check(p.t, err)
			rows, sum := 0, 0
			for a, err := range freshet.ScanStructs[struct{ Balance int }](p.t.Context(), accounts, freshet.Query{}) {
				check(p.t, err)
				rows, sum = rows+1, sum+a.Balance
			}
			if rows != 20 || sum != 0 {
				p.t.Fatalf("round %d left part of a transaction: %d rows, with a sum of %d", round, rows, sum)
			}
		})
	}
	p.catchUp()
}

// testLarge kills the mirror in its first copy, and twice in a transaction of 275 MiB.
func testLarge(p *pair) {
	const insert = `INSERT INTO blobs SELECT i, 0, repeat(md5(i::text), 4096) FROM generate_series(%d, %d) i` // of 128 KiB
	p.exec(`CREATE TABLE blobs (id int PRIMARY KEY, n int, body text COMPRESSION lz4)`, fmt.Sprintf(insert, 1, 400))
	killAfter := func(runs int, allOrNone ...int64) {
		mirror := p.start()
		for range runs {
			mirror.await("staging")
		}
		mirror.kill()
		p.read(func(db *freshet.DB) {
			var count int64
			if blobs, err := db.Table("blobs"); err == nil {
				count, err = blobs.Count(p.t.Context(), freshet.Query{})
				check(p.t, err)
			}
			if count != allOrNone[0] && count != allOrNone[1] {
				p.t.Fatalf("the kill left %d rows, want one of %d", count, allOrNone)
			}
		})
	}
	killAfter(1, 0, 400)
	p.exec(`UPDATE blobs SET n = 1 WHERE id = 1`)
	p.catchUp()
	if slots := p.names("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"); len(slots) != 1 {
		p.t.Errorf("the slots are %q, want one", slots)
	}

	p.exec(fmt.Sprintf(insert, 401, 2600) + `; ALTER TABLE blobs RENAME n TO m; ALTER TABLE blobs ALTER id TYPE bigint;
		UPDATE blobs SET m = 2 WHERE id % 100 = 0; UPDATE blobs SET id = -id WHERE id % 500 = 1; DELETE FROM blobs WHERE id IN (2, 2002)`)
	killAfter(10, 400, 2598)
	killAfter(68, 400, 2598) // the last
	p.catchUp()
}

// A refusal is a change that the mirror cannot follow, what it says, and what lets a new copy succeed.
type refusal struct{ name, script, says, remedy string }

var refusals = []refusal{
	{"volatile default", `ALTER TABLE t ADD r float8 DEFAULT random(); INSERT INTO t VALUES (2)`, `column "r" is new`, ""},
	{"same name", `ALTER TABLE t DROP price, ADD price numeric(6, 2); INSERT INTO t VALUES (2)`, "which are which", ""},
	{"rounding", `ALTER TABLE t ALTER price TYPE numeric(5, 1); INSERT INTO t VALUES (2)`, `column "price" has changed`, ""},
	{"other type", `ALTER TABLE t ALTER price TYPE text; INSERT INTO t VALUES (2)`, `column "price" is decimal(6, 2)`, ""},
	{"other key", `ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (price); INSERT INTO t VALUES (2, '{}', 2)`, `column "id" has left the key`, ""},
	{"no key", `CREATE TABLE u (n int); ALTER TABLE u REPLICA IDENTITY FULL; INSERT INTO u VALUES (1)`, `table "u": it has no primary key`, `DROP TABLE u`},
	{"NaN", `UPDATE t SET price = 'NaN'`, `"NaN" cannot be converted`, `ALTER TABLE t ALTER price TYPE numeric`},
	{"matrix", `UPDATE t SET list = '{{1},{2}}'`, "no plain list", `ALTER TABLE t ALTER list TYPE int[][]`},
	{"added table", `CREATE SCHEMA s; CREATE TABLE s.u (n int PRIMARY KEY); INSERT INTO s.u VALUES (1);
		ALTER PUBLICATION freshet ADD TABLE s.u; INSERT INTO s.u VALUES (2)`, `table "u" was added`, ""},
	{"unsent row", `CREATE UNLOGGED TABLE u (n int PRIMARY KEY); INSERT INTO u VALUES (1); ALTER TABLE u SET LOGGED; UPDATE u SET n = 2`, "never sent", ""},
	{"row filter", `DROP PUBLICATION freshet; CREATE PUBLICATION freshet FOR TABLE t WHERE (id > 1)`, "leaves out", `ALTER PUBLICATION freshet SET TABLE t`},
	{"slot ahead", `SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots WHERE database = current_database()`, "has no slot", ""},
}

func testRefusal(p *pair, r refusal) {
	p.exec(`DROP PUBLICATION freshet; CREATE PUBLICATION freshet FOR TABLES IN SCHEMA public;
		CREATE TABLE t (id int PRIMARY KEY, list int[], price numeric(6, 2)); INSERT INTO t VALUES (1, '{1}', 1.25)`)
	p.catchUp()
	p.exec(`SELECT pg_terminate_backend(active_pid, 60000) FROM pg_replication_slots WHERE database = current_database() AND active`,
		`UPDATE t SET list = '{2}'`, r.script)
	for range 2 { // a restart must not get past it
		mirror := p.start()
		mirror.await(r.says)
		if err := mirror.wait(); err == nil {
			p.t.Fatal("the mirror reported success")
		}
	}
	p.exec(r.remedy)
	p.catchUp("-recopy")
}
