// Package storetest checks that a [store.Store] keeps the promises on which a
// database depends.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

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
