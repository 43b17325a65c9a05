// Package parts is a small durable table, made only of Freshet's seven core packages and
// store. They do the hard work; what is left is a list of files, and one lock.
package parts

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/flush"
	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/memtable"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// A manifest says what the table consists of: some generations, oldest first, and the log
// from a mark onward.
type manifest struct {
	Version uint64
	Files   []generation.Info
	Mark    wal.Position
}

func manifestName(version uint64) string { return fmt.Sprintf("manifests/%020d", version) }

// A Table keeps rows by key. It is safe for concurrent use, in one process at a time.
type Table struct {
	st  store.Store
	def *scan.Definition
	all []int // the numbers of the columns
	log *wal.Log

	mu    sync.RWMutex // a read holds it throughout, since a change closes the files
	state manifest
	gens  []*generation.Handle
	mem   *memtable.Table
	stack *scan.Stack
}

// Open returns the table in st, which is empty if st is.
func Open(ctx context.Context, st store.Store, columns *arrow.Schema, key ...string) (*Table, error) {
	def, err := scan.Define(columns, key...)
	if err != nil {
		return nil, err
	}
	t := &Table{st: st, def: def}
	for col := range columns.NumFields() {
		t.all = append(t.all, col)
	}
	versions, err := st.List(ctx, "manifests")
	if len(versions) > 0 { // a crash within a commit leaves two
		latest := slices.MaxFunc(versions, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) })
		data, getErr := st.Get(ctx, latest.Name)
		err = cmp.Or(getErr, json.Unmarshal(data, &t.state))
	}
	if err == nil { // the new version is this writer's epoch
		err = t.commit(ctx, t.state.Files, t.state.Mark, memtable.Start(def, memtable.Options{}))
	}
	if err == nil {
		t.log, err = wal.Open(ctx, st, "log", wal.Options{From: t.state.Mark, Epoch: t.state.Version}, t.mem.Replay)
	}
	if err != nil {
		return nil, errors.Join(err, t.closeFiles())
	}
	return t, nil
}

// commit stores the next manifest, stacks its generations under a memtable, and deletes
// what the last one had and this one has not.
func (t *Table) commit(ctx context.Context, files []generation.Info, mark wal.Position, mem *memtable.Table) error {
	t.state.Version++ // even if this fails, since the version may have been stored
	last, next := t.state, manifest{t.state.Version, files, mark}
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := t.st.Create(ctx, manifestName(next.Version), data); err != nil {
		return err
	}
	err = t.closeFiles()
	var layers []scan.Layer
	for _, info := range files {
		g := generation.NewHandle(t.st, t.def, info, generation.Options{})
		t.gens, layers = append(t.gens, g), append(layers, g)
	}
	stack, stackErr := scan.NewStack(append(layers, mem), scan.StackOptions{})
	t.state, t.mem, t.stack = next, mem, stack
	for _, old := range last.Files {
		if !slices.ContainsFunc(files, func(f generation.Info) bool { return f.Name == old.Name }) {
			err = errors.Join(err, t.st.Delete(ctx, old.Name))
		}
	}
	return errors.Join(err, stackErr, t.st.Delete(ctx, manifestName(next.Version-1)), wal.Trim(ctx, t.st, "log", mark))
}

func (t *Table) closeFiles() (err error) {
	for _, g := range t.gens {
		err = errors.Join(err, g.Close())
	}
	t.gens = nil
	return err
}

// Close ends the use of the table. What is not flushed stays in the log.
func (t *Table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(t.log.Close(), t.closeFiles())
}

// An Op upserts some rows, or deletes their keys.
type Op struct {
	Rows   arrow.RecordBatch
	Delete bool
}

// Write applies operations in order, all or none. After nil they are durable and visible.
func (t *Table) Write(ctx context.Context, ops ...Op) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var record []byte
	for _, op := range ops {
		prepare := t.mem.PrepareUpsert
		if op.Delete {
			prepare = t.mem.PrepareDelete
		}
		change, err := prepare(op.Rows)
		if err != nil {
			return err
		}
		record = change.Append(record)
	}
	if len(record) == 0 {
		return nil
	}
	ticket, err := t.log.Append(record)
	if err != nil {
		return err
	}
	// The log has the record now, so the memtable must get it too, whatever the caller does.
	if err := t.log.Sync(context.WithoutCancel(ctx), ticket); err != nil {
		return err
	}
	return t.mem.Replay(record)
}

// Flush turns the memtable into a generation, and lets go of its log.
func (t *Table) Flush(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	view := t.mem.View()
	if view.Writes() == 0 {
		return nil
	}
	mark, ticket := t.log.Cut()
	info, err := flush.Memtable(ctx, t.st, "data/"+rand.Text(), view)
	if err = errors.Join(err, t.log.Sync(ctx, ticket)); err != nil {
		return err
	}
	return t.commit(ctx, append(slices.Clip(t.state.Files), info), mark, memtable.Start(t.def, memtable.Options{}))
}

// Compact merges the generations into one, which has their live rows alone.
func (t *Table) Compact(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.gens) == 0 {
		return nil
	}
	// The memtable's writes are all durable, so what they replace may go too. With nothing
	// older left to hide, no delete need be kept.
	merged, err := flush.Merge(ctx, t.st, "data/"+rand.Text(), t.stack.Now(), flush.Run{To: len(t.gens), Expiry: time.Now()})
	if err != nil {
		return err
	}
	return t.commit(ctx, []generation.Info{merged.Info}, t.state.Mark, t.mem)
}
