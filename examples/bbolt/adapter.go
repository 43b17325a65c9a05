// Package bbolt checks a table kept in bbolt with lsmtest. It shows the adapter
// that any other engine needs.
package bbolt

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/freshet-db/freshet/lsmtest"
)

var bucket = []byte("rows")

type engine struct {
	db    *bolt.DB
	path  string
	table lsmtest.Table
}

// Factory makes engines whose files are in dir.
func Factory(dir string) lsmtest.Factory {
	return func(_ context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		f, err := os.CreateTemp(dir, "*.db")
		if err != nil {
			return nil, err
		}
		e := &engine{path: f.Name(), table: s.Tables[0]}
		if err := errors.Join(f.Close(), e.open()); err != nil {
			return nil, err
		}
		return e, e.db.Update(func(tx *bolt.Tx) error {
			_, err := tx.CreateBucket(bucket)
			return err
		})
	}
}

// open turns syncing off for speed: this adapter offers no crashes.
func (e *engine) open() (err error) {
	e.db, err = bolt.Open(e.path, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true})
	return err
}

func (e *engine) Capabilities() []lsmtest.Capability {
	return []lsmtest.Capability{lsmtest.Concurrent, lsmtest.Floats, lsmtest.Bools, lsmtest.Binaries, lsmtest.TypedKeys}
}

func (e *engine) Reopen(context.Context) error { return errors.Join(e.db.Close(), e.open()) }
func (e *engine) Close() error                 { return errors.Join(e.db.Close(), os.Remove(e.path)) }

func (e *engine) Write(_ context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	return lsmtest.Result{}, e.db.Update(func(tx *bolt.Tx) (err error) {
		for _, op := range b.Ops {
			for _, row := range op.Rows {
				key, value := []byte(e.table.KeyOf(row)), new(bytes.Buffer)
				if op.Kind == lsmtest.OpDelete {
					err = errors.Join(err, tx.Bucket(bucket).Delete(key))
				} else {
					err = errors.Join(err, gob.NewEncoder(value).Encode(row), tx.Bucket(bucket).Put(key, value.Bytes()))
				}
			}
		}
		return err
	})
}

func (e *engine) Get(_ context.Context, _ string, key lsmtest.Row) (row lsmtest.Row, err error) {
	err = e.db.View(func(tx *bolt.Tx) error {
		if value := tx.Bucket(bucket).Get([]byte(e.table.KeyOf(key))); value != nil {
			return gob.NewDecoder(bytes.NewReader(value)).Decode(&row)
		}
		return nil
	})
	return row, err
}

func (e *engine) Scan(_ context.Context, q lsmtest.Query) (rows []lsmtest.Row, err error) {
	err = e.db.View(func(tx *bolt.Tx) error {
		return tx.Bucket(bucket).ForEach(func(_, value []byte) error {
			var row lsmtest.Row
			err := gob.NewDecoder(bytes.NewReader(value)).Decode(&row)
			if q.Where.Passes(row) {
				rows = append(rows, row)
			}
			return err
		})
	})
	return rows, err
}
