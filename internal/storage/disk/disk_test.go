package disk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/store"
)

var (
	ctx     = context.Background()
	payload = bytes.Repeat([]byte("payload "), 300)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func upload(st store.Store, name string) error {
	return st.Upload(ctx, name, func(w io.Writer) error {
		_, err := w.Write(payload)
		return err
	})
}

func TestFaultAtEveryOperation(t *testing.T) {
	steps := []struct {
		name   string
		exists bool
		do     func(st store.Store, name string) error
	}{
		{"a/b/1", true, func(st store.Store, name string) error { return st.Create(ctx, name, payload) }},
		{"c/d/2", true, upload},
		{"a/b/1", false, func(st store.Store, name string) error { return st.Delete(ctx, name) }},
		{"a/b/3", true, upload},
	}
	for _, f := range []fault.Fault{{Effect: fault.Crash}, {Effect: fault.ShortWrite}, {After: true}} {
		for f.Nth = 1; ; f.Nth++ {
			d := fault.NewDisk(1)
			injection := d.Inject(f)
			known := map[string]bool{}
			for _, step := range steps {
				delete(known, step.name)
				if step.do(d.Store(), step.name) == nil {
					known[step.name] = step.exists
				}
			}
			if d.Handles() != 0 {
				t.Fatalf("%+v: a file is left open", f)
			}
			for seed := range uint64(10) {
				checkCrashed(t, d.CrashCopy(seed).Store(), known)
			}
			if !injection.Fired() {
				break
			}
		}
	}
}

// checkCrashed checks that objects are whole, that what is known holds, and that
// every other file can be attributed and removed.
func checkCrashed(t *testing.T, st store.Store, known map[string]bool) {
	t.Helper()
	for name, exists := range known {
		if _, err := st.Get(ctx, name); exists != (err == nil) {
			t.Fatalf("%s: should exist: %v; got %v", name, exists, err)
		}
	}
	objects, err := st.List(ctx, "")
	must(t, err)
	for _, o := range objects {
		final := disk.FinalName(o.Name)
		if data, _ := st.Get(ctx, o.Name); len(final) != len("a/b/1") || final == o.Name && !bytes.Equal(data, payload) {
			t.Fatalf("%s has %d bytes", o.Name, len(data))
		}
		must(t, st.Delete(ctx, o.Name))
	}
	if objects, err = st.List(ctx, ""); len(objects) > 0 || err != nil {
		t.Fatalf("left: %v, %v", objects, err)
	}
}

func TestWhatIsSeenAfterACreateIsDurable(t *testing.T) {
	for name, observe := range map[string]func(*fault.Disk) *fault.Disk{
		"read back": func(d *fault.Disk) *fault.Disk {
			_, err := d.Store().Get(ctx, "a/b/1")
			must(t, err)
			return d
		},
		"lost to": func(d *fault.Disk) *fault.Disk {
			d = d.KillCopy(1)
			if err := d.Store().Create(ctx, "a/b/1", nil); !errors.Is(err, errs.ErrExist) {
				t.Fatal(err)
			}
			return d
		},
		"SyncDir": func(d *fault.Disk) *fault.Disk {
			d = d.KillCopy(1)
			must(t, d.Store().(*disk.Store).SyncDir("a/b"))
			return d
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := fault.NewDisk(1)
			d.Inject(fault.Fault{Ops: fault.SyncDir})
			if err := d.Store().Create(ctx, "a/b/1", payload); !errors.Is(err, fault.ErrInjected) {
				t.Fatal(err)
			}
			d = observe(d)
			for seed := range uint64(20) {
				checkCrashed(t, d.CrashCopy(seed).Store(), map[string]bool{"a/b/1": true})
			}
		})
	}
}

func TestFullDisk(t *testing.T) {
	d := fault.NewDisk(1)
	st := d.Store().(*disk.Store)
	must(t, upload(st, "a"))
	d.SetCapacity(d.Used() + 100)
	if err := upload(st, "b"); !errors.Is(err, errs.ErrNoSpace) || d.Used() != int64(len(payload)) {
		t.Fatalf("got %v, with %d bytes used", err, d.Used())
	}
	must(t, st.Delete(ctx, "a"))
	must(t, upload(st, "b"))
}

func TestLock(t *testing.T) {
	mem := vfs.NewMem()
	for _, st := range []*disk.Store{disk.New(vfs.OS{}, t.TempDir()), disk.New(mem, "db")} {
		for range 2 {
			unlock, err := st.Lock("main/lock")
			must(t, err)
			if _, err := st.Lock("main/lock"); !errors.Is(err, errs.ErrLocked) {
				t.Fatalf("got %v", err)
			}
			must(t, unlock())
			must(t, unlock())
			if st.FS() == mem {
				mem.SetCapacity(0)
			}
		}
	}
}

func TestPruningRacesWithWriting(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for w := range 3 {
		wg.Go(func() {
			st, name := disk.New(vfs.OS{}, dir), fmt.Sprint("a/b/", w)
			for range 20 {
				if err := errors.Join(st.Put(ctx, name, nil), st.Delete(ctx, name)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Fatalf("left: %v, %v", left, err)
	}
}

func TestAFileIsNoFolder(t *testing.T) {
	st := disk.New(vfs.OS{}, t.TempDir())
	must(t, st.Put(ctx, "a", payload))
	if err := st.Put(ctx, "a/b", nil); err == nil || errors.Is(err, errs.ErrExist) {
		t.Errorf("got %v", err)
	}
	_ = st.Delete(ctx, "a/b")
	_, err := st.Get(ctx, "a")
	must(t, err)
}
