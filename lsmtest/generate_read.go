package lsmtest

import "slices"

func (g *generator) read(s *step) {
	m := g.world.model
	switch g.intN(4) {
	case 1:
		s.follower = g.caps[Followers]
	case 2:
		if s.at = pickName(g, g.world.snapshots); s.at != "" {
			m = g.world.snapshots[s.at]
		}
	case 3:
		if s.at = pickName(g, g.world.tags); s.at != "" {
			m = g.world.tags[s.at]
		}
	}
	if s.verb == doCheck {
		return
	}
	if s.verb == doNext {
		g.nextPage(s, m)
		return
	}
	t := pick(g, m.tables...).Table
	if altered := m.table(g.altered.table); altered.exists() && g.oneIn(2) {
		t = altered.Table
	}
	s.table = t.Name
	if s.verb == doGet {
		s.key = g.key(t)
		return
	}
	if g.oneIn(2) || s.verb == doScan && g.oneIn(2) {
		s.where = g.filter(t, 2)
	}
	if g.caps[Projections] && s.verb != doCount && s.verb != doAggregate && g.oneIn(4) {
		s.selected = g.projection(t, !slices.Contains([]verb{doScan, doSort, doPage}, s.verb))
	}
	switch s.verb {
	case doScan:
		if g.caps[Limit] && g.oneIn(4) {
			s.n = 1 + g.intN(g.keys)
		}
	case doSort, doPage:
		g.sorted(s, t)
	case doAggregate:
		g.summary(s, t)
	case doSearch:
		ix := g.pickIndex(t, IndexVector)
		c, _ := t.column(ix.Column)
		s.column, s.vector, s.n = c.Name, g.vector(max(c.Dim, 1), ix.Metric), pick(g, 1, 1, 2, 3, 10)
		// The others meet an index that is behind the writes.
		s.graph = g.caps[Graph] && s.at == "" && !s.follower && g.oneIn(2)
	case doMatch:
		s.column, s.n = g.pickIndex(t, IndexText).Column, pick(g, 1, 2, 10)
		s.text = pick(g, "red", "SHOE", "red hat", "blue wool shoe", "absent", "shoemaker reds", "hat wool blue red shoe")
	}
}

// projection returns some columns, in any order.
func (g *generator) projection(t Table, withKey bool) *Projection {
	var p Projection
	for _, c := range t.Columns {
		if withKey && slices.Contains(t.Key, c.Name) || g.oneIn(2) {
			p = slices.Insert(p, g.intN(len(p)+1), c.Name)
		}
	}
	if p == nil {
		p = Projection{pick(g, t.Columns...).Name}
	}
	return &p
}

// pickIndex returns the zero Index if the table has none of the kind.
func (g *generator) pickIndex(t Table, kind IndexKind) Index {
	indexes := slices.DeleteFunc(slices.Clone(t.Indexes), func(ix Index) bool { return ix.Kind != kind })
	if len(indexes) == 0 {
		return Index{}
	}
	return pick(g, indexes...)
}
