package engine

import (
	"maps"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/format/manifest"
)

// held returns the files that some reader uses and content does not. Those that were held before
// come first, in the same order, so that a manifest stores only what differs. The caller holds the lock.
func (c *committer) held(content *manifest.Content, before []string) []string {
	c.pool.Relist(c.listed.Without(content).Files(), content.Without(&c.listed).Files())
	c.listed = *content
	unlisted := c.pool.Unlisted()
	var held []string
	for _, name := range before {
		if unlisted[name] {
			held = append(held, name)
			delete(unlisted, name)
		}
	}
	return append(held, slices.Sorted(maps.Keys(unlisted))...)
}

// heldTooMuch reports whether the manifest holds files back that no reader uses
// any more: any at all, or with large only generations.
func (c *committer) heldTooMuch(large bool) bool {
	return slices.ContainsFunc(c.Peek().Manifest.Writer.Held, func(name string) bool {
		return (!large || strings.HasSuffix(name, manifest.ExtGeneration)) && !c.pool.InUse(name)
	})
}
