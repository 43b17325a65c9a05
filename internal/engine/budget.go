package engine

// reserve charges the budget for index work outside the layout, until release.
func (h *handle) reserve(size int64) (release func()) {
	h.reserved.Add(size)
	h.chargeIndexes()
	return func() {
		h.reserved.Add(-size)
		h.chargeIndexes()
	}
}

// accountIndexes charges the budget for the indexes in the making.
func (h *handle) accountIndexes() {
	var size int64
	for _, t := range h.Peek().Tables {
		if len(t.Recipes) == 0 {
			continue
		}
		size += t.CodebookBytes()
		for source := range len(t.Gens) + len(t.Mems) {
			for _, x := range t.IndexesOf(source) {
				size += x.Size()
			}
		}
	}
	h.counted.Store(size)
	h.chargeIndexes()
}

// chargeIndexes is accountIndexes for a caller that has changed none in the layout, and need not visit them.
func (h *handle) chargeIndexes() {
	size := h.reserved.Load() + h.counted.Load()
	if h.Budget.Indexes.Swap(size) < size {
		h.Budget.Trim()
	}
}
