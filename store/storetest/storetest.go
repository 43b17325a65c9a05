// Package storetest checks that a [store.Store] keeps the promises on which a
// database depends.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/store"
)

// Check tests a store, and returns an error that names each rule it breaks. It
// writes about 20 MB in a new folder, and deletes them again. It cannot tell
// whether the store is durable.
func Check(ctx context.Context, st store.Store) error {
	root := fmt.Sprintf("storetest-%016x", rand.Uint64())
	var broken []error
	for i, r := range rules {
		c := &checker{ctx: ctx, st: st, dir: fmt.Sprintf("%s/%d", root, i)}
		r.check(c)
		for _, name := range c.names {
			c.must("Delete", st.Delete(ctx, name))
		}
		if c.err != nil {
			broken = append(broken, fmt.Errorf("rule %q: %w", r.name, c.err))
		}
	}
	return errors.Join(broken...)
}

// A checker runs one rule in a folder of its own, and keeps the first failure.
type checker struct {
	ctx   context.Context
	st    store.Store
	dir   string
	names []string
	err   error
}

// name returns the full name of an object, which is deleted afterwards.
func (c *checker) name(base string) string {
	c.names = append(c.names, c.dir+"/"+base)
	return c.dir + "/" + base
}

func (c *checker) failf(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

func (c *checker) must(what string, err error) {
	if err != nil {
		c.failf("%s: %w", what, err)
	}
}

func (c *checker) fails(what string, err, want error) {
	if !errors.Is(err, want) {
		c.failf("%s gave the error %q, want %q", what, fmt.Sprint(err), want)
	}
}

func (c *checker) equal(what string, got, want []byte) {
	if !bytes.Equal(got, want) {
		c.failf("%s gave %d bytes (%.20q), want %d (%.20q)", what, len(got), got, len(want), want)
	}
}

func (c *checker) create(base string, data []byte) string {
	name := c.name(base)
	c.must("Create", c.st.Create(c.ctx, name, data))
	return name
}

func (c *checker) holds(name string, want []byte) {
	got, err := c.st.Get(c.ctx, name)
	c.must("Get", err)
	c.equal("Get", got, want)
}

func (c *checker) lacks(name string) {
	_, err := c.st.Get(c.ctx, name)
	c.fails("Get of a missing object", err, store.ErrNotFound)
}

// lists checks the objects of the checker's folder that a listing of dir shows.
func (c *checker) lists(dir string, want ...store.Object) {
	got, err := c.st.List(c.ctx, dir)
	c.must("List", err)
	if dir == "" {
		got = slices.DeleteFunc(got, func(o store.Object) bool { return !strings.HasPrefix(o.Name, c.dir+"/") })
	}
	slices.SortFunc(got, func(a, b store.Object) int { return strings.Compare(a.Name, b.Name) })
	if !slices.Equal(got, want) {
		c.failf("List(%q) gave %v, want %v", dir, got, want)
	}
}

var rules = []struct {
	name  string
	check func(*checker)
}{
	{"an object reads back as written", func(c *checker) {
		for _, base := range []string{"plain", "a/b/c.d", "odd +%2F&=#é"} {
			data := []byte(base)
			name := c.create(base, data)
			clear(data) // the store may keep neither this buffer nor the next
			got, _ := c.st.Get(c.ctx, name)
			clear(got)
			c.holds(name, []byte(base))
		}
		c.holds(c.create("empty", nil), nil)
	}},
	{"a missing object is ErrNotFound", func(c *checker) {
		c.create("folder/object", []byte("x"))
		for _, name := range []string{c.dir + "/absent", c.dir + "/absent/too", c.dir + "/folder"} {
			c.lacks(name)
			c.fails("ReadAt of a missing object", c.st.ReadAt(c.ctx, name, make([]byte, 1), 0), store.ErrNotFound)
		}
	}},
	{"ReadAt fills its buffer or fails", func(c *checker) {
		data := []byte("0123456789")
		name := c.create("digits", data)
		for _, r := range [][2]int{{0, 10}, {0, 1}, {3, 7}, {9, 10}, {4, 4}} {
			p := make([]byte, r[1]-r[0])
			c.must("ReadAt", c.st.ReadAt(c.ctx, name, p, int64(r[0])))
			c.equal("ReadAt", p, data[r[0]:r[1]])
		}
		for _, off := range []int64{7, 10, 1 << 40} {
			c.fails("ReadAt past the end", c.st.ReadAt(c.ctx, name, make([]byte, 4), off), io.ErrUnexpectedEOF)
		}
		if c.st.ReadAt(c.ctx, name, make([]byte, 1), -1) == nil {
			c.failf("ReadAt accepted a negative offset")
		}
	}},
	{"Create never replaces", func(c *checker) {
		name := c.create("once", []byte("first"))
		c.fails("a second Create", c.st.Create(c.ctx, name, []byte("second")), store.ErrExist)
		c.holds(name, []byte("first"))
		c.lists(c.dir, store.Object{Name: name, Size: 5})
	}},
	{"one of rival Creates wins", func(c *checker) {
		for _, base := range []string{"a", "b/c", "d/e/f"} {
			name := c.name(base)
			content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 10_000) }
			results := make([]error, 8)
			var wg sync.WaitGroup
			for i := range results {
				wg.Go(func() { results[i] = c.st.Create(c.ctx, name, content(i)) })
			}
			wg.Wait()
			winner := slices.Index(results, nil)
			for i, err := range results {
				if i != winner {
					c.fails("a rival Create", err, store.ErrExist)
				}
			}
			c.holds(name, content(winner))
		}
	}},
	{"Put replaces", func(c *checker) {
		name := c.name("hint")
		for _, data := range []string{"the longer one", "short"} {
			c.must("Put", c.st.Put(c.ctx, name, []byte(data)))
			c.holds(name, []byte(data))
		}
	}},
	{"Upload stores all or nothing", func(c *checker) {
		data := make([]byte, 17<<20+5)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		errGiveUp := errors.New("the writer gave up")

		for _, size := range []int{0, 1000, len(data)} {
			name := c.name("upload")
			for _, outcome := range []error{errGiveUp, nil} {
				err := c.st.Upload(c.ctx, name, func(w io.Writer) error {
					for rest, n := data[:size], 1; len(rest) > 0; n *= 3 {
						piece := bytes.Clone(rest[:min(n, len(rest))])
						if _, err := w.Write(piece); err != nil {
							return err
						}
						rest = rest[len(piece):]
						clear(piece)
					}
					c.lacks(name)
					return outcome
				})
				if outcome != nil {
					c.fails("a failed Upload", err, outcome)
					c.lists(c.dir)
				} else {
					c.must("Upload", err)
					c.holds(name, data[:size])
				}
			}
			c.must("Delete", c.st.Delete(c.ctx, name))
		}
	}},
	{"Delete frees the name", func(c *checker) {
		name := c.create("a/b/gone", []byte("old"))
		c.must("Delete", c.st.Delete(c.ctx, name))
		c.must("Delete of a missing object", c.st.Delete(c.ctx, name))
		c.lacks(name)
		c.lists(c.dir)
		c.holds(c.create("a/b/gone", []byte("new")), []byte("new"))
	}},
	{"List gives all that is below a folder", func(c *checker) {
		var all []store.Object
		for i, base := range []string{"log/1", "log/deep/er", "log2/1", "logbook"} {
			all = append(all, store.Object{Name: c.create(base, make([]byte, i)), Size: int64(i)})
		}
		c.lists("", all...)
		c.lists(c.dir, all...)
		c.lists(c.dir+"/log", all[:2]...)
		c.lists(c.dir + "/lo")
		c.lists(c.dir + "/logbook")
	}},
	{"a name cannot leave the store", func(c *checker) {
		// Were one accepted, it would still lie in the checker's folder.
		for _, base := range []string{"a/../b", "./b", "a//b", `a\..\b`, "b/"} {
			name := c.dir + "/" + base
			if c.st.Create(c.ctx, name, nil) == nil || c.st.Put(c.ctx, name, nil) == nil ||
				c.st.Upload(c.ctx, name, func(io.Writer) error { return nil }) == nil {
				c.failf("a write accepted the name %q", name)
				_ = c.st.Delete(c.ctx, name)
			}
		}
	}},
	{"an ended context stops a call", func(c *checker) {
		name, fresh := c.create("kept", []byte("x")), c.name("fresh")
		ctx, cancel := context.WithCancel(c.ctx)
		cancel()
		_, err := c.st.Get(ctx, name)
		c.fails("Get", err, context.Canceled)
		_, err = c.st.List(ctx, c.dir)
		c.fails("List", err, context.Canceled)
		c.fails("ReadAt", c.st.ReadAt(ctx, name, make([]byte, 1), 0), context.Canceled)
		c.fails("Create", c.st.Create(ctx, fresh, nil), context.Canceled)
		c.fails("Put", c.st.Put(ctx, fresh, nil), context.Canceled)
		c.fails("Upload", c.st.Upload(ctx, fresh, func(io.Writer) error { return nil }), context.Canceled)
		c.fails("Delete", c.st.Delete(ctx, name), context.Canceled)
		c.lists(c.dir, store.Object{Name: name, Size: 1})
	}},
	{"a mapping outlives its object", func(c *checker) {
		m, ok := c.st.(store.Mapper)
		if !ok {
			return
		}
		_, _, err := m.Map(c.ctx, c.dir+"/absent")
		c.fails("Map of a missing object", err, store.ErrNotFound)
		for _, want := range [][]byte{nil, bytes.Repeat([]byte("mapped"), 1000)} {
			name := c.create("mapped", want)
			got, unmap, err := m.Map(c.ctx, name)
			c.must("Map", err)
			if err != nil {
				return
			}
			_ = c.st.Delete(c.ctx, name) // Windows may refuse until the unmap
			c.equal("Map", got, want)
			c.must("unmap", unmap())
			c.must("Delete", c.st.Delete(c.ctx, name))
		}
	}},
}
