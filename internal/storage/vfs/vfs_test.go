package vfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, f File, off int64, data string) {
	t.Helper()
	_, err := f.WriteAt([]byte(data), off)
	must(t, err)
}

func create(t *testing.T, fsys FS, path, data string) File {
	t.Helper()
	f, err := fsys.Open(path, Create)
	must(t, err)
	write(t, f, 0, data)
	return f
}

func contentOf(fsys FS, path string) string {
	data, unmap, err := fsys.Map(path)
	if err != nil {
		return "missing"
	}
	defer unmap() //nolint:errcheck // the bytes are copied
	return string(data)
}

func TestMemBehavesAsTheSystemDoes(t *testing.T) {
	for root, fsys := range map[string]FS{t.TempDir(): OS{}, "": NewMem()} {
		at := func(name string) string { return filepath.Join(root, name) }
		is := func(err, want error) {
			t.Helper()
			if !errors.Is(err, want) {
				t.Errorf("%T: got %v, want %v", fsys, err, want)
			}
		}
		is(fsys.Mkdir(at("d/e")), fs.ErrNotExist)
		is(fsys.Mkdir(at("d")), nil)
		is(fsys.Mkdir(at("d")), fs.ErrExist)

		f := create(t, fsys, at("d/a"), "0123456789")
		is(f.Truncate(2), nil)
		write(t, f, 4, "x")
		_, err := f.ReadAt(make([]byte, 6), 0)
		is(err, io.EOF)
		is(errors.Join(f.Sync(), f.Close()), nil)
		is(f.Close(), fs.ErrClosed)
		_, err = fsys.Open(at("d/a"), Create)
		is(err, fs.ErrExist)
		_, err = fsys.Open(at("d/a/b"), Read)
		is(err, fs.ErrNotExist)

		is(fsys.Link(at("d/a"), at("d/b")), nil)
		is(fsys.Link(at("d/a"), at("d/b")), fs.ErrExist)
		is(create(t, fsys, at("d/c"), "replaced").Close(), nil)
		is(fsys.Rename(at("d/b"), at("d/c")), nil)
		is(fsys.Remove(at("d/a")), nil)
		is(fsys.Remove(at("d/a")), fs.ErrNotExist)
		is(fsys.SyncDir(at("d")), nil)
		is(fsys.SyncDir(at("none")), fs.ErrNotExist)
		if fsys.RemoveDir(at("d")) == nil || fsys.RemoveDir(at("d/c")) == nil {
			t.Errorf("%T: RemoveDir took what is no empty directory", fsys)
		}
		entries, err := fsys.ReadDir(at("d"))
		if got := fmt.Sprintf("%v %v %q", entries, err, contentOf(fsys, at("d/c"))); got != `[{c 5 false}] <nil> "01\x00\x00x"` {
			t.Errorf("%T: got %s", fsys, got)
		}
	}
}

// outcomes returns each distinct view of m's crash copies.
func outcomes(m *Mem, view func(*Mem) string) string {
	seen := map[string]bool{}
	for seed := range uint64(500) {
		seen[view(m.CrashCopy(seed))] = true
	}
	return strings.Join(slices.Sorted(maps.Keys(seen)), " ")
}

func TestCrashCopy(t *testing.T) {
	m := NewMem()
	sectors := func(letters string) (s string) {
		for _, c := range letters {
			s += strings.Repeat(string(c), sector)
		}
		return s
	}
	// A letter for each whole sector of the file, and _ for zeros.
	letters := func(m *Mem) string {
		var s []byte
		for data := contentOf(m, "f"); len(data) >= sector; data = data[sector:] {
			s = append(s, max(data[0], '_'))
		}
		return string(s)
	}
	names := func(m *Mem) string {
		entries, _ := m.ReadDir("")
		s := "/"
		for _, e := range entries {
			s += e.Name
		}
		return s
	}
	expect := func(view func(*Mem) string, want string) {
		t.Helper()
		for _, m := range []*Mem{m, m.Clone()} {
			if got := outcomes(m, view); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}

	f := create(t, m, "f", sectors("aa"))
	must(t, f.Sync())
	expect(names, "/ /f")
	must(t, m.SyncDir(""))
	expect(letters, "aa")
	write(t, f, sector, sectors("bc"))
	expect(letters, "aa aa_ aac ab ab_ abc")
	f.(*MemFile).FailSync()
	must(t, f.Sync())
	expect(letters, "aa_")
	if got := letters(m); got != "abc" {
		t.Fatalf("after a failed sync the file reads %q", got)
	}
	must(t, f.Truncate(sector))
	expect(letters, "a aa_")

	must(t, m.Rename("f", "g"))
	must(t, m.Mkdir("d"))
	expect(names, "/df /dg /f /g")
	for seed := range uint64(20) {
		if first := names(m.CrashCopy(seed)); names(m.Clone().CrashCopy(seed)) != first {
			t.Fatal("one seed gave two copies")
		}
	}
}

func TestSpaceAndHandles(t *testing.T) {
	m := NewMem()
	m.SetCapacity(10)
	f := create(t, m, "a", "123456")
	if n, err := f.WriteAt([]byte("789abc"), 6); n != 4 || !errors.Is(err, errs.ErrNoSpace) {
		t.Fatalf("wrote %d: %v", n, err)
	}
	write(t, f, 0, "overwrite")
	must(t, m.Link("a", "b"))
	data, unmap, err := m.Map("a")
	must(t, err)
	if used := m.Clone().Used(); used != 10 || m.Handles() != 2 {
		t.Fatalf("%d bytes, %d handles", used, m.Handles())
	}
	must(t, errors.Join(m.Remove("a"), m.Remove("b"), f.Close()))
	if m.Used() != 10 || string(data) != "overwritea" {
		t.Fatalf("a mapped file was freed: %q", data)
	}
	must(t, unmap())
	if m.Used() != 0 || m.Handles() != 0 || bytes.Contains(data, []byte("over")) {
		t.Fatalf("%d bytes, %d handles, %q", m.Used(), m.Handles(), data)
	}
}
