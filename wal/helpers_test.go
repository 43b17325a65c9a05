package wal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

const dir = "main/log"

var bg = context.Background()

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantKinds checks that err matches the given kinds, and no other of the log's.
func wantKinds(t testing.TB, err error, kinds ...error) {
	t.Helper()
	for _, kind := range append([]error{errs.ErrFailed, errs.ErrFenced, errs.ErrUnknownOutcome, errs.ErrNoSpace, errs.ErrCorrupt}, kinds...) {
		if want := slices.Contains(kinds, kind); errors.Is(err, kind) != want {
			t.Fatalf("error %q: matches %q is %v, want %v", fmt.Sprint(err), kind, !want, want)
		}
	}
}

func wantRecords(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got the %d records %.12q, want the %d records %.12q", len(got), got, len(want), want)
	}
}

func collect(records *[]string) func([]byte) error {
	return func(record []byte) error {
		if len(record) > 0 && uintptr(unsafe.Pointer(&record[0]))%8 != 0 {
			return errors.New("misaligned record")
		}
		*records = append(*records, string(record))
		return nil
	}
}

func tryOpen(st store.Store, opts Options) (l *Log, records []string, err error) {
	l, err = Open(bg, st, dir, opts, collect(&records))
	return l, records, err
}

func open(t testing.TB, st store.Store, opts Options) (*Log, []string) {
	t.Helper()
	l, records, err := tryOpen(st, opts)
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l, records
}

func read(t testing.TB, r *Reader) (records []string) {
	t.Helper()
	must(t, r.Read(bg, collect(&records)))
	return records
}

func queue(t testing.TB, l *Log, record string) Ticket {
	t.Helper()
	ticket, err := l.Append([]byte(record))
	must(t, err)
	return ticket
}

func tryWrite(l *Log, record string) error {
	ticket, err := l.Append([]byte(record))
	if err != nil {
		return err
	}
	return l.Sync(bg, ticket)
}

// write commits each record as a group of its own.
func write(t testing.TB, l *Log, records ...string) {
	t.Helper()
	for _, record := range records {
		must(t, tryWrite(l, record))
	}
}

func cut(t testing.TB, l *Log) Position {
	t.Helper()
	pos, ticket := l.Cut()
	must(t, l.Sync(bg, ticket))
	return pos
}

// numbered returns a record that tells its number, padded to at least size.
func numbered(i, size int) string { return fmt.Sprint(i, strings.Repeat(".", size)) }

// contents returns every object of a store.
func contents(t testing.TB, st store.Store) map[string]string {
	t.Helper()
	objects, err := st.List(bg, "")
	must(t, err)
	all := map[string]string{}
	for _, o := range objects {
		data, err := st.Get(bg, o.Name)
		must(t, err)
		all[o.Name] = string(data)
	}
	return all
}

// edit replaces an object, durably.
func edit(t testing.TB, st store.Store, name string, change func([]byte) []byte) {
	t.Helper()
	data, err := st.Get(bg, name)
	must(t, err)
	must(t, st.Delete(bg, name))
	must(t, st.Create(bg, name, change(data)))
}

func flip(off int) func([]byte) []byte {
	return func(data []byte) []byte { data[off] ^= 0x10; return data }
}

// A rig is a store of one kind, with its faults.
type rig struct {
	store.Store
	*fault.Injector
	commit fault.Op // what makes a group durable
	ext    string
}

func eachKind(t *testing.T, test func(*testing.T, rig)) {
	t.Run("segments", func(t *testing.T) {
		d := fault.NewDisk(1)
		t.Cleanup(func() {
			if n := d.Handles(); n != 0 {
				t.Errorf("%d files are left open", n)
			}
		})
		test(t, rig{d.Store(), d.Injector, fault.Sync, extSegment})
	})
	t.Run("slots", func(t *testing.T) {
		s := fault.NewStore(store.NewMemory(), 1)
		test(t, rig{s, s.Injector, fault.Create, extSlot})
	})
}
