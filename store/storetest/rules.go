package storetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/store"
)

var rules = []struct {
	name  string
	check func(*checker)
}{
	{"an object reads back as written", readsBack},
	{"a missing object is ErrNotFound", missing},
	{"ReadAt fills its buffer or fails", ranges},
	{"Create never replaces", neverReplaces},
	{"one of rival Creates wins", oneWinner},
	{"Put replaces", replaces},
	{"Upload stores all or nothing", uploads},
	{"Delete frees the name", deletes},
	{"List gives all that is below a folder", listings},
	{"a name cannot leave the store", badNames},
	{"an ended context stops a call", cancelled},
	{"a mapping outlives its object", mappings},
}

func readsBack(c *checker) {
	for _, base := range []string{"plain", "a/b/c.d", "odd +%2F&=#é"} {
		data := []byte(base)
		name := c.create(base, data)
		clear(data) // the store may keep neither this buffer nor the next
		got, _ := c.st.Get(c.ctx, name)
		clear(got)
		c.holds(name, []byte(base))
	}
	c.holds(c.create("empty", nil), nil)
}

func missing(c *checker) {
	c.create("folder/object", []byte("x"))
	for _, name := range []string{c.dir + "/absent", c.dir + "/absent/too", c.dir + "/folder"} {
		c.lacks(name)
		c.fails("ReadAt of a missing object", c.st.ReadAt(c.ctx, name, make([]byte, 1), 0), store.ErrNotFound)
	}
}

func ranges(c *checker) {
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
}

func neverReplaces(c *checker) {
	name := c.create("once", []byte("first"))
	c.fails("a second Create", c.st.Create(c.ctx, name, []byte("second")), store.ErrExist)
	c.holds(name, []byte("first"))
	c.lists(c.dir, store.Object{Name: name, Size: 5})
}

func oneWinner(c *checker) {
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
}

func replaces(c *checker) {
	name := c.name("hint")
	for _, data := range []string{"the longer one", "short"} {
		c.must("Put", c.st.Put(c.ctx, name, []byte(data)))
		c.holds(name, []byte(data))
	}
}

func uploads(c *checker) {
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
}

func deletes(c *checker) {
	name := c.create("a/b/gone", []byte("old"))
	c.must("Delete", c.st.Delete(c.ctx, name))
	c.must("Delete of a missing object", c.st.Delete(c.ctx, name))
	c.lacks(name)
	c.lists(c.dir)
	c.holds(c.create("a/b/gone", []byte("new")), []byte("new"))
}

func listings(c *checker) {
	var all []store.Object
	for i, base := range []string{"log/1", "log/deep/er", "log2/1", "logbook"} {
		all = append(all, store.Object{Name: c.create(base, make([]byte, i)), Size: int64(i)})
	}
	c.lists("", all...)
	c.lists(c.dir, all...)
	c.lists(c.dir+"/log", all[:2]...)
	c.lists(c.dir + "/lo")
	c.lists(c.dir + "/logbook")
}

func badNames(c *checker) {
	// Were one accepted, it would still lie in the checker's folder.
	for _, base := range []string{"a/../b", "./b", "a//b", `a\..\b`, "b/"} {
		name := c.dir + "/" + base
		if c.st.Create(c.ctx, name, nil) == nil || c.st.Put(c.ctx, name, nil) == nil ||
			c.st.Upload(c.ctx, name, func(io.Writer) error { return nil }) == nil {
			c.failf("a write accepted the name %q", name)
			_ = c.st.Delete(c.ctx, name)
		}
	}
}

func cancelled(c *checker) {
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
}

func mappings(c *checker) {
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
}
