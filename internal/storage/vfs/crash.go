package vfs

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// CrashCopy returns what a loss of power now might leave: all that was synced,
// and a share of the other sectors, sizes and directory changes. The seed
// picks the share, which may be none or all. The copy has unlimited space.
func (m *Mem) CrashCopy(seed uint64) *Mem {
	rng := rand.New(rand.NewPCG(seed, 0x9e3779b97f4a7c15))
	share := rng.IntN(5)
	survives := func() bool { return rng.IntN(4) < share }

	return m.copyTree(func(dst, src *node, copyOf func(*node) *node) {
		if !src.isDir() {
			dst.synced = src.afterCrash(rng, survives)
			dst.resize(len(dst.synced))
			dst.kept = copy(dst.data, dst.synced)
			return
		}
		entries := maps.Clone(src.durable)
		for _, c := range src.changes {
			if survives() {
				c.apply(entries)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			entries[name] = copyOf(entries[name])
		}
		dst.entries, dst.durable = entries, maps.Clone(entries)
	})
}

func (c *content) afterCrash(rng *rand.Rand, survives func() bool) []byte {
	data := slices.Clone(c.synced)
	if survives() {
		data = data[:c.kept]
	}
	if grown := len(c.data) - len(data); grown > 0 && survives() {
		if !survives() {
			grown = rng.IntN(grown)
		}
		data = resize(data, len(data)+grown)
	}
	for i, dirty := range c.dirty {
		if dirty && survives() {
			c.copySector(data, i)
		}
	}
	return data
}

// Clone returns what the next process would find if this one were killed now:
// everything, no more durable than it was, and no lock. The copy has unlimited space.
func (m *Mem) Clone() *Mem {
	return m.copyTree(func(dst, src *node, copyOf func(*node) *node) {
		dst.content = content{slices.Clone(src.data), slices.Clone(src.synced), slices.Clone(src.dirty), src.kept}
		dst.entries, dst.durable = maps.Clone(src.entries), maps.Clone(src.durable)
		for _, entries := range []map[string]*node{dst.entries, dst.durable} {
			for name, n := range entries {
				entries[name] = copyOf(n)
			}
		}
		for _, c := range src.changes {
			dst.changes = append(dst.changes, change{copyOf(c.node), c.from, c.to})
		}
	})
}

// copyTree builds a file system by calling fill once for the root and for each
// node passed to copyOf, so that hard links stay links.
func (m *Mem) copyTree(fill func(dst, src *node, copyOf func(*node) *node)) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := map[*node]*node{}
	var copyOf func(*node) *node
	copyOf = func(src *node) *node {
		if copies[src] == nil {
			copies[src] = &node{}
			fill(copies[src], src, copyOf)
		}
		return copies[src]
	}
	return &Mem{root: copyOf(m.root), capacity: -1}
}
