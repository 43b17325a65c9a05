package backup_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// A sample is a small database with every kind of object.
type sample struct {
	image
	head    *manifest.Manifest
	answers map[string]string
	// history has main's rows after the last flush and after each write since.
	history [][]string
}

func newSample(newStore func() store.Store) *sample {
	st, s := newStore(), new(sample)
	db := must(freshet.OpenStore(ctx, st, manual))
	packed := plainSpec
	packed.Zstd, packed.OrderBy, packed.Key = true, "v", []string{"id"}
	tables := []*freshet.Table{must(db.EnsureTable(ctx, "indexed", indexedSpec)), must(db.EnsureTable(ctx, "packed", packed))}
	each := func(fn func(*freshet.Table)) { fn(tables[0]); fn(tables[1]) }

	each(func(t *freshet.Table) { put(t, 1, 0, 12); put(t, 2, 3, 5) })
	check(db.Compact(ctx)) // which leaves holes in the row ids
	each(func(t *freshet.Table) { put(t, 3, 6, 9); put(t, 4, 7, 8); remove(t, 0, 2) })
	check(db.Flush(ctx))
	check(db.WaitForIndexes(ctx))
	s.history = append(s.history, contents(db))
	for v := range int64(2) {
		var b freshet.Batch
		each(func(t *freshet.Table) { b.Upsert(t, items(t, 5+v, 11+v, 13+v)) })
		b.Advance("orders", v, v+1)
		must(db.Write(ctx, &b))
		s.history = append(s.history, contents(db))
	}
	check(db.GC(ctx, freshet.Retain(0)))
	check(db.Close())

	// A handle that does not write pins the unflushed records as a tail.
	db = must(freshet.OpenStore(ctx, st, manual, freshet.WithMaintenance()))
	check(errors.Join(db.CreateTag(ctx, "tag"), db.CreateBranch(ctx, "fork"), db.Close()))
	db = must(freshet.OpenStore(ctx, st, manual, freshet.WithBranch("fork")))
	put(must(db.Table("indexed")), 7, 4, 7)
	check(db.Close())

	s.image, s.head = imageOf(st), headOf(st)
	s.answers, _ = ask(s.in(newStore(), "", nil))
	return s
}

// ask puts every kind of question to a database, and returns the answers and the
// errors by question.
func ask(st store.Store) (answers map[string]string, failures map[string]error) {
	answers, failures = map[string]string{}, map[string]error{}
	note := func(question string, answer any, err error) bool {
		if err != nil {
			failures[question] = err
		} else {
			answers[question] = fmt.Sprint(answer)
		}
		return err == nil
	}
	for _, branch := range []string{"fork", "main"} {
		db, err := freshet.OpenStore(ctx, st, manual, freshet.WithBranch(branch), freshet.WithTakeover())
		if !note(branch, "open", err) {
			continue
		}
		points := map[string][]freshet.AtOption{branch + " now": nil}
		if branch == "main" {
			points["tag"] = []freshet.AtOption{freshet.At("tag")}
		}
		for point, opts := range points {
			snap, err := db.Snapshot(ctx, opts...)
			if !note(point, "open", err) {
				continue
			}
			offsets, err := snap.Offsets(ctx)
			note(point+" offsets", offsets, err)
			for _, name := range []string{"indexed", "packed"} {
				if t, err := snap.Table(name); note(point+" "+name, "open", err) {
					askTable(t, func(question string, answer any, err error) { note(point+" "+name+" "+question, answer, err) })
				}
			}
			check(snap.Close())
		}
		check(db.Close())
	}
	return answers, failures
}

func askTable(t *freshet.Table, note func(question string, answer any, err error)) {
	for _, where := range []string{"", "v = 4"} {
		rows, err := rowsOf(t, where)
		note("scan "+where, rows, err)
	}
	n, err := t.Count(ctx, freshet.Query{})
	note("count", n, err)
	for _, key := range []int{0, 3, 7, 12} {
		row, ok, err := t.Get(ctx, key)
		if ok {
			note(fmt.Sprint("get ", key), row.Values(), err)
		} else {
			note(fmt.Sprint("get ", key), nil, err)
		}
	}
	batch := func(question string) func(arrow.RecordBatch, error) {
		return func(b arrow.RecordBatch, err error) { note(question, b, err) }
	}
	batch("take")(t.Take(ctx, []uint64{2, 5, 12}))
	batch("near")(t.Search(ctx, freshet.Nearest{Vector: []float32{6.1, 1}, K: 3}))
	if t.Name() == "indexed" {
		batch("text")(t.SearchText(ctx, freshet.Match{Text: "7 4", K: 2}))
	}
}

// defaultStride keeps the sweep to a few seconds.
const defaultStride = 1999

// A harm is one object with other bytes, or for nil gone.
type harm struct {
	name, what string
	data       []byte
	shortens   bool
}

// harms returns the deletion of each object, some truncations, and a flipped bit in
// each stride of bytes.
func (s *sample) harms(stride int) (all []harm) {
	for i, name := range slices.Sorted(maps.Keys(s.image)) {
		data := s.image[name]
		if len(data) == 0 {
			continue // a lock
		}
		all = append(all, harm{name, "deleted", nil, true})
		cuts := []int{0, len(data) / 2, len(data) - 1}
		if stride == defaultStride {
			cuts = cuts[i%3:][:1]
		}
		for _, n := range cuts {
			all = append(all, harm{name, fmt.Sprint("cut to ", n), data[:n], true})
		}
		for at := i * 37 % min(stride, len(data)); at < len(data); at += stride {
			all = append(all, harm{name, fmt.Sprint("flipped at ", at), flipped(data, at), false})
		}
	}
	return all
}

// endsLog reports whether a harm takes the end off a log. Nothing vouches for that,
// so it may pass for writes that were never made; docs/operations.md lists the cases.
func (s *sample) endsLog(h harm) bool {
	if path.Base(path.Dir(h.name)) != "log" || !h.shortens || path.Ext(h.name) == ".slot" && h.data != nil {
		return false
	}
	for other := range s.image {
		if path.Dir(other) == path.Dir(h.name) && other > h.name {
			return false
		}
	}
	return true
}

// TestDamageToEachFile holds reads to the right answer or ErrCorrupt, Verify to
// naming the file, and Salvage to its report. FRESHET_FLIP_STRIDE=1 flips every byte.
func TestDamageToEachFile(t *testing.T) {
	stride := must(strconv.Atoi(cmp.Or(os.Getenv("FRESHET_FLIP_STRIDE"), strconv.Itoa(defaultStride))))
	onEachStore(t, func(t *testing.T, newStore func() store.Store) {
		s := newSample(newStore)
		kinds := map[string]bool{}
		for name := range s.image {
			kinds[path.Ext(name)] = true
		}
		for _, ext := range []string{".manifest", ".json", ".pin", ".tail", ".arrow", ".deletions", ".index"} {
			if !kinds[ext] {
				t.Fatalf("the sample has no %s file", ext)
			}
		}
		if answers, failures := ask(s.in(newStore(), "", nil)); len(failures) > 0 || !maps.Equal(answers, s.answers) {
			t.Fatalf("the whole sample fails, or answers in two ways: %v", failures)
		}
		harms := s.harms(stride)
		t.Logf("%d harms to %d files", len(harms), len(s.image))
		for _, h := range harms {
			before := allocated()
			err := s.try(newStore, h)
			if used := allocated() - before; used > 512<<20 {
				err = errors.Join(err, fmt.Errorf("%d MiB were allocated", used>>20))
			}
			if err != nil {
				t.Errorf("%s %s: %v", h.name, h.what, err)
			}
		}
	})
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func (s *sample) try(newStore func() store.Store, h harm) error {
	st := s.in(newStore(), h.name, h.data)
	report, verifyErr := freshet.Verify(ctx, st)
	if (len(report.Damage) > 0) != errors.Is(verifyErr, freshet.ErrCorrupt) || len(report.Damage) == 0 && verifyErr != nil {
		return fmt.Errorf("verifying gives %v with the error %w", report.Damage, verifyErr)
	}
	if err := s.trySalvage(st, h); err != nil {
		return err
	}
	answers, failures := ask(st)
	for question, err := range failures {
		// Main's newest version made the fork. Without it, only the hint tells that
		// there was one: Verify believes that, and an open must not.
		unforked := h.data == nil && h.name == manifest.Main.Manifest(s.head.Version) && question == "fork"
		if !errors.Is(err, freshet.ErrCorrupt) && !unforked {
			return fmt.Errorf("%s: the error is not ErrCorrupt: %w", question, err)
		}
	}
	for question, answer := range answers {
		if answer != s.answers[question] && !s.endsLog(h) {
			return fmt.Errorf("%s: got %s, want %s", question, answer, s.answers[question])
		}
	}
	// A log has bytes that nothing reads, and a wrong hint costs only time.
	needed := len(failures) > 0 || !strings.Contains(h.name, "/log/") && !strings.HasSuffix(h.name, ".json")
	if needed && names(report.Damage) != h.name && !s.collectable(h.name) {
		return fmt.Errorf("verifying names %q, and reads fail with %v", report.Damage, failures)
	}
	return nil
}

// collectable reports whether an object is a version below the floor.
func (s *sample) collectable(name string) bool {
	return strings.HasPrefix(name, "main/manifests/") && name < manifest.Main.Manifest(s.head.Floor)
}

func (s *sample) trySalvage(src store.Store, h harm) error {
	dst := newObjects()
	report, err := freshet.Salvage(ctx, src, dst)
	if err != nil {
		return fmt.Errorf("the salvage: %w", err)
	}
	if _, err := freshet.Verify(ctx, dst); err != nil {
		return fmt.Errorf("verifying the salvage: %w", err)
	}
	db := must(freshet.OpenStore(ctx, dst, manual))
	defer db.Close()
	got, want, lost := contents(db), s.history[len(s.history)-1], 0
	earlier := s.endsLog(h)
	for _, l := range report.Lost {
		lost += l.Rows
		earlier = earlier || strings.Contains(l.Object, "/log/")
	}
	if earlier {
		want = s.history[report.Records]
	}
	if i := slices.IndexFunc(got, func(row string) bool { return !slices.Contains(want, row) }); i >= 0 {
		return fmt.Errorf("the salvage brings back %s, and reports %+v", got[i], report)
	}
	if len(got)+lost < len(want) {
		return fmt.Errorf("the salvage keeps %d rows of %d, and reports %+v", len(got), len(want), report)
	}
	offsets := must(db.Offsets(ctx))
	if wantOffset := int64(report.Records); !maps.Equal(offsets, report.Offsets) || lost == 0 && offsets["orders"] != wantOffset || lost > 0 && len(offsets) > 0 {
		return fmt.Errorf("the salvage leaves the offsets %v, and reports %+v", offsets, report)
	}
	return nil
}
