package main

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/internal/types/column"
)

var schema = arrow.NewSchema(append(dataset.Schema.Fields(),
	arrow.Field{Name: "created", Type: &arrow.TimestampType{Unit: arrow.Microsecond}},
	arrow.Field{Name: "account", Type: arrow.PrimitiveTypes.Int64}), nil)

// rows are n upserts of the usual kind, of as many possible keys. Each also has a time, which rises
// over 100 days, and one of n/10 accounts.
type rows struct {
	n      int64
	stream dataset.Stream
}

func newRows(n int) rows { return rows{int64(n), dataset.Uniform(n)} }

func (r rows) created(ts int64) int64 {
	const start, days = 1_700_000_000_000_000, 100
	return start + ts*((days*24*time.Hour).Microseconds()/r.n)
}

func (r rows) account(ts int64) int64 { return int64(uint64(dataset.Distinct(ts)) % uint64(r.n/10)) }

// loadFreshet leaves a table as its load does: not flushed, and compacted only as far as the engine chose.
func (r rows) loadFreshet(ctx context.Context, parent string, indexes ...freshet.Index) (*freshet.DB, error) {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	db, err := freshet.Open(ctx, dir, freshet.WithParallelism(1))
	if err != nil {
		return nil, err
	}
	table, err := db.EnsureTable(ctx, "bench", freshet.TableSpec{Schema: schema, Key: []string{"id"}, Indexes: indexes})
	var builder dataset.Builder
	for from := int64(0); from < r.n && err == nil; from += 1000 {
		n := min(r.n-from, 1000)
		times, accounts := make([]int64, n), make([]int64, n)
		for i := range n {
			times[i], accounts[i] = r.created(from+i), r.account(from+i)
		}
		columns := append(builder.Batch(r.stream, from, int(n)).Columns(), column.Numbers(schema.Field(5).Type, times), column.Numbers(schema.Field(6).Type, accounts))
		err = table.Upsert(ctx, array.NewRecordBatch(schema, columns, n))
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	measure.Settle()
	return db, nil
}

// A duckDB has the live rows twice: compressed as DuckDB chooses, and not at all.
type duckDB struct{ *sql.DB }

var duckSchemas = []string{"main", "uncompressed"}

func (r rows) loadDuck(ctx context.Context, dir string) (*duckDB, error) {
	connector, err := duckdb.NewConnector(filepath.Join(dir, "bench.duckdb"), nil)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	_, err = db.ExecContext(ctx, `CREATE TABLE bench (id BIGINT NOT NULL, ts BIGINT NOT NULL, value DOUBLE, category VARCHAR NOT NULL,
		payload VARCHAR NOT NULL, created TIMESTAMP NOT NULL, account BIGINT NOT NULL)`)
	if err == nil {
		err = r.appendLive(ctx, connector)
	}
	if err == nil {
		_, err = db.ExecContext(ctx, `CHECKPOINT; SET force_compression = 'uncompressed'; CREATE SCHEMA uncompressed;
			CREATE TABLE uncompressed.bench AS FROM main.bench; CHECKPOINT; SET threads = 1`)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &duckDB{db}, nil
}

func (r rows) appendLive(ctx context.Context, connector *duckdb.Connector) error {
	conn, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	appender, err := duckdb.NewAppenderFromConn(conn, "", "bench")
	if err != nil {
		return err
	}
	newest := make([]int64, r.n)
	for ts := range r.n {
		newest[r.stream(ts)] = ts
	}
	for ts := int64(0); ts < r.n && err == nil; ts++ {
		if newest[r.stream(ts)] != ts {
			continue
		}
		row := r.stream.Row(ts)
		var value any
		if !row.Null {
			value = row.Value
		}
		err = appender.AppendRow(row.ID, row.TS, value, row.Category, row.Payload, time.UnixMicro(r.created(ts)), r.account(ts))
	}
	return errors.Join(err, appender.Close())
}

func (d *duckDB) prepare(ctx context.Context, schema, query string) (*sql.Stmt, error) {
	return d.PrepareContext(ctx, strings.Replace(query, "FROM bench", "FROM "+schema+".bench", 1))
}

func (d *duckDB) digest(ctx context.Context, query string) (sum digest, _ error) {
	result, err := d.QueryContext(ctx, query)
	if err != nil {
		return sum, err
	}
	defer result.Close()
	names, err := result.Columns()
	row, into := make([]any, len(names)), make([]any, len(names))
	for i := range into {
		into[i] = &row[i]
	}
	for err == nil && result.Next() {
		err = result.Scan(into...)
		sum.add(row)
	}
	return sum, errors.Join(err, result.Err())
}
