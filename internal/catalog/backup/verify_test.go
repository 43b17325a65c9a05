package backup_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/wal"
)

// A spy calls before ahead of each read, one at a time, and then fails with err.
type spy struct {
	store.Store
	mu     sync.Mutex
	before func(name string)
	err    error
}

func (s *spy) read(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before(name)
	return s.err
}

func (s *spy) Get(ctx context.Context, name string) ([]byte, error) {
	if err := s.read(name); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, name)
}

func (s *spy) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	if err := s.read(name); err != nil {
		return err
	}
	return s.Store.ReadAt(ctx, name, p, off)
}

func TestVerifyCountsAndChangesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, newStore func() store.Store) {
		s := newSample(newStore)
		st := s.in(newStore(), "", nil)
		want := freshet.VerifyReport{Branches: 2, Records: 3}
		for name, data := range s.image {
			switch path.Ext(name) {
			case ".arrow", ".deletions", ".index", ".tail":
				want.Files, want.Bytes = want.Files+1, want.Bytes+int64(len(data))
			case ".manifest", ".pin":
				want.Manifests++
			}
		}
		if got := must(freshet.Verify(ctx, st)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		if !reflect.DeepEqual(imageOf(st), s.image) {
			t.Error("Verify changed the store")
		}
	})
}

func TestVerifyNamesEveryDamagedObject(t *testing.T) {
	st := build(indexedSpec, twoGenerations)
	head := headOf(st)
	want := []string{manifest.Main.Manifest(head.Version), manifest.Main.Manifest(2)}
	for f := range head.Files() {
		want = append(want, f.Name)
	}
	slices.Sort(want)
	for _, name := range want {
		flip(st, name, 1)
	}
	report, err := freshet.Verify(ctx, st)
	if got := names(report.Damage); got != strings.Join(want, " ") || !errors.Is(err, freshet.ErrCorrupt) {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestVerifyReplaysRecords(t *testing.T) {
	st := build(plainSpec, twoGenerations)
	head := headOf(st)
	log := must(wal.Open(ctx, st, manifest.Main.Log(), wal.Options{From: head.Log, Epoch: head.Writer.Epoch}, func([]byte) error { return nil }))
	check(errors.Join(log.Sync(ctx, must(log.Append([]byte{1, 42, 1, 1}))), log.Close())) // rows of table 42
	if report, _ := freshet.Verify(ctx, st); names(report.Damage) != manifest.Main.Log() {
		t.Errorf("got %+v", report.Damage)
	}
}

func TestStoreErrorIsNoDamage(t *testing.T) {
	unreachable := errors.New("unreachable")
	for _, ext := range []string{".manifest", ".arrow", ".deletions", ".index"} {
		st := &spy{Store: build(indexedSpec, twoGenerations)}
		st.before = func(name string) {
			if st.err = nil; path.Ext(name) == ext {
				st.err = unreachable
			}
		}
		if report, err := freshet.Verify(ctx, st); !errors.Is(err, unreachable) || len(report.Damage) > 0 {
			t.Errorf("%s: Verify gives %v, %v", ext, report.Damage, err)
		}
		if _, err := freshet.Salvage(ctx, st, newObjects()); !errors.Is(err, unreachable) {
			t.Errorf("%s: Salvage gives %v", ext, err)
		}
	}
	if _, err := freshet.Verify(ctx, newObjects()); !errors.Is(err, freshet.ErrNotFound) {
		t.Errorf("an empty store gives %v", err)
	}
}

// churn makes all that a database keeps now obsolete, and collects it.
func churn(db *freshet.DB, round int) {
	name, table := fmt.Sprint("r", round), must(db.Table("t"))
	put(table, int64(round), 0, 3)
	put(must(db.EnsureTable(ctx, name, plainSpec)), 1, 0, 1)
	check(errors.Join(db.CreateTag(ctx, name), db.CreateBranch(ctx, name)))
	if old := fmt.Sprint("r", round-1); round > 0 {
		check(errors.Join(db.DeleteTag(ctx, old), db.DeleteBranch(ctx, old), db.DropTable(ctx, old)))
	}
	check(errors.Join(db.Compact(ctx), db.GC(ctx, freshet.Retain(0))))
	put(table, int64(round), 2, 4)
}

func TestNoFalseAlarmWhereverCollectionStrikes(t *testing.T) {
	st := newObjects()
	db := must(freshet.OpenStore(ctx, st, manual))
	defer db.Close()
	must(db.EnsureTable(ctx, "t", indexedSpec))
	churn(db, 0)
	for round, struck := 1, true; struck; round++ {
		reads := 0
		report, err := freshet.Verify(ctx, &spy{Store: st, before: func(string) {
			if reads++; reads == round {
				churn(db, round)
			}
		}})
		if err != nil {
			t.Fatalf("with a collection before read %d: %v, %v", round, report.Damage, err)
		}
		struck = reads >= round
	}
}

func TestNoFalseAlarmBesideAWriter(t *testing.T) {
	st := newDisk()
	db := must(freshet.OpenStore(ctx, st, freshet.WithRetention(0)))
	defer db.Close()
	must(db.EnsureTable(ctx, "t", indexedSpec))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for round := range 30 {
			churn(db, round)
		}
	}()
	for {
		if report, err := freshet.Verify(ctx, st); err != nil {
			t.Errorf("%v, %v", report.Damage, err)
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

// reformat stores a file again after edit, and commits its new checksums.
func reformat(st store.Store, pick func(*manifest.Manifest) (*blob.File, *blob.Extent), edit func(part []byte)) (name string) {
	head := headOf(st)
	file, extent := pick(head)
	data := must(st.Get(ctx, file.Name))
	if extent == nil {
		edit(data)
	} else {
		edit(data[extent.Offset:])
		extent.CRC = wire.Checksum(data[extent.Offset:][:extent.Size])
	}
	file.CRC = wire.Checksum(data)
	check(errors.Join(st.Put(ctx, file.Name, data), st.Put(ctx, manifest.Main.Manifest(head.Version), must(head.Encode()))))
	for version := range head.Version {
		check(st.Delete(ctx, manifest.Main.Manifest(version))) // they have the old checksums
	}
	return file.Name
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	leading := func(part []byte) { part[0] = 9 }
	header := func(st store.Store, name string) string {
		data := must(st.Get(ctx, name))
		copy(data[26:], "0009")
		copy(data[17:], fmt.Sprintf("%08x", wire.Checksum(data[25:])))
		check(st.Put(ctx, name, data))
		return name
	}
	first := func(m *manifest.Manifest) *manifest.Generation { return m.Tables[0].Generations[0] }
	cases := map[string]func(st store.Store) string{
		"manifest": func(st store.Store) string { return header(st, manifest.Main.Manifest(headOf(st).Version)) },
		"pin":      func(st store.Store) string { return header(st, headOf(st).Pins[0].Object) },
		"generation": func(st store.Store) string {
			return reformat(st, func(m *manifest.Manifest) (*blob.File, *blob.Extent) { return &first(m).File, &first(m).Meta }, leading)
		},
		"deletions": func(st store.Store) string {
			return reformat(st, func(m *manifest.Manifest) (*blob.File, *blob.Extent) {
				return &first(m).Deletions.File, &first(m).Deletions.At
			}, leading)
		},
		"tail": func(st store.Store) string {
			return reformat(st, func(m *manifest.Manifest) (*blob.File, *blob.Extent) {
				m.Tail = must(manifest.WriteTail(ctx, st, manifest.Main.Data(0, 0, manifest.ExtTail), [][]byte{{}}))
				return &m.Tail.File, nil
			}, leading)
		},
		"log": func(st store.Store) string {
			name := fmt.Sprintf("%s/%012d.slot", manifest.Main.Log(), headOf(st).Log)
			data := must(st.Get(ctx, name))
			data[4] = 9
			binary.LittleEndian.PutUint32(data[44:], wire.Checksum(data[:44]))
			check(st.Put(ctx, name, data))
			return name
		},
	}
	for what, upgrade := range cases {
		st := build(plainSpec, func(db *freshet.DB, t *freshet.Table) {
			check(db.CreateTag(ctx, "empty"))
			twoGenerations(db, t)
			put(t, 3, 0, 1)
		})
		name := upgrade(st)
		report, err := freshet.Verify(ctx, st)
		if !errors.Is(err, freshet.ErrInvalid) || !strings.Contains(err.Error(), name+" has format version 9") || len(report.Damage) > 0 {
			t.Errorf("%s: got %v, %v", what, report.Damage, err)
		}
	}
}
