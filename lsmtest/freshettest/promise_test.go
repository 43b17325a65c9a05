package freshettest_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
	"github.com/freshet-db/freshet/store"
)

// checkPromises goes through what the manual and the godoc promise whatever the history.
func checkPromises(t *testing.T) {
	t.Parallel()
	for name, check := range map[string]func(*testing.T){
		"filters": checkFilters, "values": checkValues, "structs": checkStructs, "directory": checkDirectory, "other log": checkOtherLog,
		"column pairs": checkColumnPairs, "operations": checkOperations,
	} {
		t.Run(name, check)
	}
	if !underRaceDetector() { // they make one call at a time, and would take it half a minute
		t.Run("text", checkText)
		t.Run("queries", checkQueries)
	}
	for name, check := range map[string]func(*shop){
		"ended context": checkEndedContext, "closed": checkClosed, "followers": checkFollowers, "snapshot": checkSnapshotCalls,
		"no table": checkNoTable, "failed": checkFailed, "fenced": checkFenced,
		"bad reads": checkBadReads, "bad filters": checkBadFilters, "bad writes": checkBadWrites, "bad rows": checkBadRows, "bulk": checkBulk,
		"bad tables": checkBadTables, "bad alterations": checkBadAlterations, "other tables": checkOtherTables, "format 1": checkFormat1,
		"bad names": checkBadNames, "bad options": checkBadOptions, "limits": checkLimits,
		"branch locks": checkBranchLocks, "family": checkFamily, "abandoned copy": checkAbandonedCopy, "restless writer": checkRestlessWriter,
		"damaged manifests": checkDamagedManifests, "damaged codes": checkDamagedCodes,
		"counters": checkCounters, "routes": checkRoutes, "flushes": checkFlushes, "stall": checkStall, "background": checkBackground,
		"table after write": checkTableAfterWrite, "intervals": checkIntervals, "kept deletes": checkKeptDeletes,
	} {
		for storage, objects := range map[string]bool{"disk": false, "objects": true} {
			t.Run(name+"/"+storage, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { check(newShop(t, objects)) })
			})
		}
	}
}

// A shop is a small database, with no background work unless it is reopened for that. It lives
// in a bubble, so time passes only when it is told to.
type shop struct {
	*testing.T
	*freshettest.Injector
	ctx     context.Context
	store   store.Store
	objects bool
	db      *freshet.DB
	items   *freshet.Table
	sample  arrow.RecordBatch // item 3, which it lacks
}

type item struct {
	ID, Rev int64
	Title   string
	Price   *int32
	Vec     []float32 `freshet:"vec,dim=2"`
}

func itemSpec() freshet.TableSpec {
	return freshet.TableSpec{
		Schema: or(freshet.SchemaOf[item]()), Key: []string{"id"}, OrderBy: "rev",
		Indexes: []freshet.Index{freshet.OrderedIndex("price"), freshet.TextIndex("title"), freshet.VectorIndex("vec", freshet.L2)},
	}
}

func itemsOf(ids ...int64) (items []item) {
	for _, id := range ids {
		items = append(items, item{ID: id, Title: "red shoe", Price: new(int32(id)), Vec: []float32{float32(id), 1}})
	}
	return items
}

// newShop has item 1 in a generation, and item 2 in the log.
func newShop(t *testing.T, objects bool) *shop {
	s := &shop{T: t, ctx: retry.Hurry(t.Context()), objects: objects}
	if objects {
		bucket := freshettest.NewFaultyStore(store.NewMemory(), 1)
		s.store, s.Injector = bucket, bucket.Injector
	} else {
		disk := freshettest.NewFaultyDisk(1)
		s.store, s.Injector = disk.Store(), disk.Injector
		t.Cleanup(func() { s.equal("the files left open", disk.Handles(), 0) })
	}
	s.db = s.open(manual)
	s.items = or(s.db.EnsureTable(s.ctx, "items", itemSpec()))
	s.sample = or(freshet.FromStructs(s.items, itemsOf(3)))
	s.must(s.put(s.db, 1), s.db.Flush(s.ctx), s.put(s.db, 2))
	return s
}

// open returns a handle that lasts until the check ends.
func (s *shop) open(opts ...freshet.Option) *freshet.DB {
	s.Helper()
	db, err := freshet.OpenStore(s.ctx, s.store, opts...)
	s.must(err)
	s.Cleanup(func() { _ = db.Close() }) // it may have failed, or been fenced
	return db
}

// tryOpen returns what opening a handle gives.
func (s *shop) tryOpen(opts ...freshet.Option) error {
	db, err := freshet.OpenStore(s.ctx, s.store, opts...)
	if err != nil {
		return err
	}
	return db.Close()
}

func (s *shop) reopen(opts ...freshet.Option) {
	s.Helper()
	s.must(s.db.Close())
	s.db = s.open(opts...)
	s.items = or(s.db.Table("items"))
}

func (s *shop) put(db *freshet.DB, ids ...int64) error {
	return freshet.UpsertStructs(s.ctx, or(db.Table("items")), itemsOf(ids...))
}

func (s *shop) write(fill func(*freshet.Batch)) error {
	var b freshet.Batch
	fill(&b)
	return errOf(s.db.Write(s.ctx, &b))
}

// pass lets time pass, and waits for the work that this brings.
func (s *shop) pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func (s *shop) must(errs ...error) {
	s.Helper()
	must(s.T, errors.Join(errs...))
}

// gives requires of each error that it is of a kind, or for nil that it is nil.
func (s *shop) gives(kind error, errs ...error) {
	s.Helper()
	for i, err := range errs {
		if !errors.Is(err, kind) || errors.Is(err, freshet.ErrUnknownOutcome) {
			s.Errorf("call %d of %d gave %v, want %v", i+1, len(errs), err, kind)
		}
	}
}

func (s *shop) equal(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// has requires that a handle has just these items, in this order.
func (s *shop) has(db *freshet.DB, ids ...int64) {
	s.Helper()
	var got []item
	for row, err := range freshet.ScanStructs[item](s.ctx, or(db.Table("items")), freshet.Query{}) {
		s.must(err)
		got = append(got, row)
	}
	if !reflect.DeepEqual(got, itemsOf(ids...)) {
		s.Errorf("got the items %v, want %v", got, ids)
	}
}

// isUntouched requires that the database is as newShop left it, after a reopen too.
func (s *shop) isUntouched() {
	s.Helper()
	s.has(s.db, 1, 2)
	s.reopen(manual)
	s.has(s.db, 1, 2)
	spec := or(s.items.Spec())
	s.equal("the definition", []any{spec.Schema, spec.Indexes}, []any{itemSpec().Schema, itemSpec().Indexes})
	s.equal("the tables and offsets", []any{s.db.Tables(), or(s.db.Offsets(s.ctx))}, "[[items] map[]]")
}

func errOf[T any](_ T, err error) error { return err }

var numbers, texts = arrow.PrimitiveTypes, arrow.BinaryTypes

func field(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// keyed returns a table of the key "id" and some other fields.
func keyed(fields ...arrow.Field) freshet.TableSpec {
	return freshet.TableSpec{Schema: arrow.NewSchema(append([]arrow.Field{{Name: "id", Type: numbers.Int64}}, fields...), nil), Key: []string{"id"}}
}
