package engine

// reserve charges the budget for index work outside the layout, until release.
func (h *handle) reserve(size int64) (release func()) {
	h.reserved.Add(size)
	h.accountIndexes()
	return func() {
		h.reserved.Add(-size)
		h.accountIndexes()
	}
}

// accountIndexes charges the budget for the indexes in the making.
func (h *handle) accountIndexes() {
	s := h.Peek()
	size := h.reserved.Load() + s.CodebookBytes()
	for _, t := range s.Tables {
		for source := range len(t.Gens) + len(t.Mems) {
			for _, x := range t.IndexesOf(source) {
				size += x.Size()
			}
		}
	}
	if h.Budget.Indexes.Swap(size) < size {
		h.Budget.Trim()
	}
}
