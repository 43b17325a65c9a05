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
	s, size := h.Peek(), h.reserved.Load()
	if s == nil {
		return
	}
	size += s.CodebookBytes()
	for _, t := range s.Tables {
		for x := range t.Def.Indexes {
			for _, g := range t.Gens {
				size += g.Indexes[x].Size()
			}
			for _, m := range t.Mems {
				size += m.Indexes[x].Size()
			}
		}
	}
	if h.Budget.Indexes.Swap(size) < size {
		h.Budget.Trim()
	}
}
