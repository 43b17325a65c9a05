package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/freshet-db/freshet/bench/internal/dataset"
)

// A duckTable is a checkpointed DuckDB file with the scan prepared. It is read
// through the C API under the Go driver, which hands over whole vectors in
// place where database/sql would convert each value.
type duckTable struct {
	db   capi.Database
	conn capi.Connection
	stmt capi.PreparedStatement
}

// createDuck stores the model's live rows, with one of DuckDB's settings for compression.
func (b *bench) createDuck(ctx context.Context, m *model, compression string) (*duckTable, error) {
	dir, err := b.newDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "bench.duckdb")
	if err := loadDuck(ctx, path, m, compression); err != nil {
		return nil, err
	}
	d := new(duckTable)
	if err := d.open(path); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func loadDuck(ctx context.Context, path string, m *model, compression string) error {
	connector, err := duckdb.NewConnector(path+"?force_compression="+compression, nil)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	const create = "CREATE TABLE bench (id BIGINT NOT NULL, ts BIGINT NOT NULL, value DOUBLE, category VARCHAR, payload VARCHAR)"
	if _, err := db.ExecContext(ctx, create); err != nil {
		return err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	appender, err := duckdb.NewAppenderFromConn(conn, "", "bench")
	if err != nil {
		return err
	}
	for r := range m.rows {
		var value any
		if !r.Null {
			value = r.Value
		}
		if err := appender.AppendRow(r.ID, r.TS, value, r.Category, r.Payload); err != nil {
			return errors.Join(err, appender.Close())
		}
	}
	if err := appender.Close(); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "CHECKPOINT")
	return err
}

func (d *duckTable) open(path string) error {
	if capi.Open(path, &d.db) != capi.StateSuccess || capi.Connect(d.db, &d.conn) != capi.StateSuccess {
		return fmt.Errorf("DuckDB cannot open %s", path)
	}
	var result capi.Result
	defer capi.DestroyResult(&result)
	if capi.Query(d.conn, "SET threads = 1", &result) != capi.StateSuccess {
		return errors.New(capi.ResultError(&result))
	}
	// With the constant in its text, the query is planned only once.
	query := fmt.Sprintf("SELECT id, value FROM bench WHERE value > %.17e", dataset.Threshold)
	if capi.Prepare(d.conn, query, &d.stmt) != capi.StateSuccess {
		return errors.New(capi.PrepareError(d.stmt))
	}
	return nil
}

func (d *duckTable) close() {
	capi.DestroyPrepare(&d.stmt)
	capi.Disconnect(&d.conn)
	capi.Close(&d.db)
}

func (d *duckTable) scanWhole(context.Context) (scanAnswer, error) {
	return d.scan(capi.ExecutePrepared)
}

func (d *duckTable) scanStreaming(context.Context) (scanAnswer, error) {
	return d.scan(capi.ExecutePreparedStreaming) // deprecated, but it may be the faster way
}

func (d *duckTable) scan(execute func(capi.PreparedStatement, *capi.Result) capi.State) (a scanAnswer, err error) {
	var result capi.Result
	defer capi.DestroyResult(&result)
	if execute(d.stmt, &result) != capi.StateSuccess {
		return a, errors.New(capi.ResultError(&result))
	}
	for chunk := capi.FetchChunk(result); chunk.Ptr != nil; chunk = capi.FetchChunk(result) {
		a.add(duckVector[int64](chunk, 0), duckVector[float64](chunk, 1))
		capi.DestroyDataChunk(&chunk)
	}
	return a, nil
}

func duckVector[T any](chunk capi.DataChunk, column capi.IdxT) []T {
	return unsafe.Slice((*T)(capi.VectorGetData(capi.DataChunkGetVector(chunk, column))), capi.DataChunkGetSize(chunk))
}
