package lsmtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

// The reference engine is a small LSM tree with every capability but Large and those of mirroring, and
// bugs that can be switched on one at a time. It shares no logic with the model.

type bug string

const (
	filterBeforeDedup   bug = "filter before dedup"
	dedupAmongHits      bug = "dedup among the hits only"
	fixedOverFetch      bug = "fixed over-fetch"
	hashAsIdentity      bug = "hash as identity"
	joinedKeyParts      bug = "key parts joined"
	firstDuplicateWins  bug = "first duplicate wins"
	droppedDelete       bug = "flush drops deletes"
	ackBeforeSync       bug = "acknowledgement before sync"
	prunedStopsBlocking bug = "pruned file stops blocking"
	physicalCounts      bug = "physical counts"
	limitBeforeDedup    bug = "limit before dedup"
	twoValuedNot        bug = "two-valued NOT"
	frozenUnread        bug = "frozen memtable unread"
	deleteComesBack     bug = "partial compaction drops deletes"
	holdsForgotten      bug = "compaction forgets ordering"
	movingSnapshot      bug = "snapshot moves"
	offsetsLost         bug = "flush loses offsets"
	idsRenumbered       bug = "compaction renumbers rows"
	feedWithoutDeletes  bug = "feed without deletes"
	droppedValuesStay   bug = "dropped values stay"
	deadRowsScored      bug = "dead rows in text statistics"
	logTrimmedEarly     bug = "log trimmed before the manifest"
	tornBatch           bug = "batch logged in parts"
	unfenced            bug = "no fencing"
	staleMergeBase      bug = "merge keeps its base"
	followerSeesHalf    bug = "follower sees half a batch"
	batchInTwoSteps     bug = "batch visible in two steps"
	graphUnused         bug = "graph unused"

	farthestIfFiltered  bug = "farthest rows under a filter"
	cosineUnscaled      bug = "cosine without the lengths"
	dotNotNegated       bug = "dot product not negated"
	nanBelowAll         bug = "NaN below every number"
	zeroLosesSign       bug = "-0 stored as 0"
	falseIsNull         bug = "false stored as NULL"
	decimalsAsFloats    bug = "decimals stored as floats"
	unsignedDates       bug = "dates compared unsigned"
	nullBefore1970      bug = "index takes times before 1970 for NULL"
	signedUUIDs         bug = "UUIDs compared signed"
	emptyBinaryIsNull   bug = "empty binary stored as NULL"
	keysInSeconds       bug = "timestamp keys cut to seconds"
	selectIgnored       bug = "projection ignored"
	selectBeforeFilter  bug = "projection before the filter"
	holdsEndEarly       bug = "deletes hold for half their time"
	cursorsEndEarly     bug = "cursors last for half their time"
	syncDoesNothing     bug = "sync does nothing"
	bufferOutOfOrder    bug = "buffered writes stored out of order"
	followerMissesAlter bug = "follower misses an alteration"
	offsetsAhead        bug = "flush stores later offsets"
	versionsMove        bug = "every version is the latest"
	versionsStandStill  bug = "the latest version is the first"
	fenceAfterReplay    bug = "no replay after the fence"
	droppedRowsReturn   bug = "a new table has a dropped one's rows"
	mergeIgnoresDrops   bug = "merge keeps a dropped table"
	cursorOutlivesName  bug = "cursor outlives a column's name"
)

// A version is a row, a delete (no row) or a truncation (no key).
type version struct {
	table    string
	identity string
	key, row lsmtest.Row
	order    int64
	orderAt  time.Time // in place of order
	written  time.Duration
	seq, id  uint64
	distance float32 // during a search
}

// A tree is a value: copying it takes a snapshot.
type tree struct {
	bug            bug
	defs           map[string]lsmtest.Table
	origins        map[string]int // by table: 0, or which creation made it
	alters         []lsmtest.Alteration
	gens           [][]version // oldest first
	frozen, active []version
	offsets        map[string]int64
	seq            uint64
	floors         map[string]uint64 // by table: deletes up to there are gone
	now            time.Duration     // during a write
}

type record struct {
	versions []version
	offsets  map[string]int64
	seq      uint64
}

func (t tree) with(r record) tree {
	t.active, t.offsets, t.seq = slices.Concat(t.active, r.versions), r.offsets, r.seq
	return t
}

type storedBranch struct {
	manifest, base tree
	log            []record
	synced         int
}

func (b *storedBranch) replay(records int) tree {
	t := b.manifest
	for _, r := range b.log[:records] {
		if r.seq > b.manifest.seq {
			t = t.with(r)
		}
	}
	return t
}

type disk struct {
	rand     *rand.Rand
	branches map[string]*storedBranch
	tags     map[string]tree
	versions []tree
	epoch    int
	created  int // tables
	elapsed  time.Duration
	buffered bool
	fault    lsmtest.Fault
	struck   bool
	dead     bool
}

var errDisk = errors.New("disk failed")

// do is one storage operation. One that fails may have taken effect.
func (d *disk) do(effect func()) error {
	if d.dead {
		return errDisk
	}
	if d.fault.At--; d.fault.At != 0 {
		effect()
		return nil
	}
	if d.struck, d.dead = true, d.fault.Crash; d.rand.IntN(2) == 0 {
		effect()
	}
	return errDisk
}

type reference struct {
	sync.Mutex
	*disk
	tree
	branch   string
	owned    int // the epoch that it writes in
	failed   bool
	cut      record // the offsets and sequence number at the freeze
	searches int
}

func referenceWith(b bug) lsmtest.Factory {
	return func(_ context.Context, s lsmtest.Setup) (lsmtest.Engine, error) {
		t := tree{bug: b, defs: map[string]lsmtest.Table{}, origins: map[string]int{}, offsets: map[string]int64{}}
		for _, def := range s.Tables {
			t.defs[def.Name] = def
		}
		d := &disk{
			rand:     rand.New(rand.NewPCG(s.Seed, 0)),
			branches: map[string]*storedBranch{"main": {manifest: t}},
			tags:     map[string]tree{},
		}
		return &reference{disk: d, tree: t, branch: "main"}, nil
	}
}

// mirroring has the capabilities that only Freshet's adapter puts to the test.
var mirroring = []lsmtest.Capability{
	lsmtest.Conditions, lsmtest.Groups, lsmtest.Moves, lsmtest.BatchSchema, lsmtest.Defaults, lsmtest.Nullability,
	lsmtest.WideKeys, lsmtest.TableRenames, lsmtest.RowExpiry, lsmtest.Sorts, lsmtest.Pages, lsmtest.Aggregates,
}

func allBut(absent ...lsmtest.Capability) []lsmtest.Capability {
	absent = slices.Concat(absent, mirroring)
	return slices.DeleteFunc(lsmtest.KnownCapabilities(), func(c lsmtest.Capability) bool { return slices.Contains(absent, c) })
}

func (e *reference) Capabilities() []lsmtest.Capability {
	if e.bug == farthestIfFiltered {
		return allBut(lsmtest.Large, lsmtest.ExactSearch)
	}
	return allBut(lsmtest.Large)
}

func (e *reference) stored() *storedBranch { return e.branches[e.branch] }

func (e *reference) Write(_ context.Context, b lsmtest.Batch) (lsmtest.Result, error) {
	if e.view().bug == batchInTwoSteps && len(b.Ops) > 1 && b.Advances == nil {
		first, err1 := e.write(lsmtest.Batch{Ops: b.Ops[:1]})
		runtime.Gosched()
		rest, err2 := e.write(lsmtest.Batch{Ops: b.Ops[1:]})
		return lsmtest.Result{Late: first.Late + rest.Late, Missing: first.Missing + rest.Missing}, errors.Join(err1, err2)
	}
	return e.write(b)
}

func (e *reference) write(b lsmtest.Batch) (res lsmtest.Result, err error) {
	e.Lock()
	defer e.Unlock()
	next, behind, fitting := e.tree, 0, 0
	next.offsets, next.active, next.now = maps.Clone(e.offsets), slices.Clone(e.active), e.elapsed
	for _, a := range b.Advances {
		switch stored, ok := e.offsets[a.Source]; {
		case ok && a.To <= stored:
			behind++
		case !ok || stored == a.From:
			fitting++
		}
		next.offsets[a.Source] = a.To
	}
	if behind > 0 && behind == len(b.Advances) {
		return lsmtest.Result{Duplicate: true}, nil
	}
	if fitting != len(b.Advances) {
		return res, lsmtest.ErrConflict
	}
	for _, op := range b.Ops {
		next.sequence(op, &res)
	}
	return res, e.log(next)
}

func (t *tree) add(v version) {
	t.seq++
	v.seq, v.id, v.written = t.seq, t.seq, t.now
	t.active = append(t.active, v)
}

func (t *tree) sequence(op lsmtest.Op, res *lsmtest.Result) {
	def, newest := t.defs[op.Table], t.byKey(op.Table)
	switch op.Kind {
	case lsmtest.OpTruncate:
		t.add(version{table: op.Table})
	case lsmtest.OpDeleteWhere:
		for _, v := range t.live(op.Table, op.Where) {
			v.row = nil
			t.add(v)
		}
	}
	seen := map[string]bool{}
	for _, row := range op.Rows {
		k := t.identity(op.Table, row)
		if seen[k] && t.bug == firstDuplicateWins {
			continue
		}
		old, exists := newest[k]
		v := version{table: op.Table, identity: k, key: row, row: t.asStored(row)}
		v.order, _ = row[def.OrderBy].(int64)
		v.orderAt, _ = row[def.OrderBy].(time.Time)
		switch seen[k] = true; {
		case exists && (v.order < old.order || v.orderAt.Before(old.orderAt)):
			res.Late++
			continue
		case op.Kind == lsmtest.OpDelete:
			v.row = nil
		case op.Kind == lsmtest.OpPatch && old.row == nil:
			res.Missing++
			continue
		case op.Kind == lsmtest.OpPatch:
			v.row = maps.Clone(old.row)
			maps.Copy(v.row, row)
		}
		t.add(v)
		newest[k] = v
	}
}

// log makes what next adds to the tree durable, and then visible.
func (e *reference) log(next tree) error {
	if e.failed {
		return errors.New("reopen to write again")
	}
	if e.owned != e.epoch {
		if e.bug == unfenced {
			return nil
		}
		return errors.New("fenced")
	}
	b, r := e.stored(), record{next.active[len(e.active):], next.offsets, next.seq + 1}
	parts := []record{r}
	if e.bug == tornBatch && len(r.versions) > 1 {
		parts = []record{{r.versions[:1], e.offsets, r.seq}, {r.versions[1:], r.offsets, r.seq}}
	}
	var err error
	for _, part := range parts {
		if err == nil {
			err = e.do(func() { b.log = append(b.log, part) })
		}
	}
	if err == nil && e.bug != ackBeforeSync && !e.buffered {
		err = e.do(func() { b.synced = len(b.log) })
	}
	if e.failed = err != nil; e.failed {
		return fmt.Errorf("%w: %w", lsmtest.ErrUnknownOutcome, err)
	}
	e.tree = e.with(r)
	return nil
}

func (e *reference) ResetOffset(_ context.Context, source string) error {
	next := e.tree
	next.offsets = maps.Clone(e.offsets)
	delete(next.offsets, source)
	return e.log(next)
}
