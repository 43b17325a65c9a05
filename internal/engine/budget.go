package engine

import "github.com/freshet-db/freshet/internal/storage/budget"

// reserve charges the budget for index work outside the layout, until release.
func (h *handle) reserve(size int64) (release func()) {
	claim := new(budget.Claim)
	claim.Add(h.Budget, size)
	return claim.Release
}

// accountIndexes counts the indexes in the making that the current layout has.
func (h *handle) accountIndexes() {
	var size int64
	for _, t := range h.Peek().Tables {
		if len(t.Recipes) == 0 {
			continue
		}
		size += t.CodebookBytes()
		for source := range len(t.Gens) + len(t.Mems) {
			for _, x := range t.IndexesOf(source) {
				size += x.Count()
			}
		}
	}
	h.Budget.CountIndexes(size)
}
