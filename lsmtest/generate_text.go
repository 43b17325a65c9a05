package lsmtest

import "strings"

// varyMatch at times makes a search for words into one for a phrase, or a hybrid one.
func (g *generator) varyMatch(s *step) {
	switch {
	case g.caps[Phrases] && g.oneIn(3):
		s.verb, s.text = doPhrase, g.text(pick(g, 2, 2, 2, 1, 3))
		// Few phrases are in any row, so most are taken from one.
		if rows := g.world.model.Scan(Query{Table: s.table}); len(rows) > 0 && !g.oneIn(4) {
			text, _ := pick(g, rows...)[s.column].(string)
			if all := words(text); len(all) > 1 {
				s.text = strings.Join(first(all[g.intN(len(all)-1):], 2+g.intN(2)), " ")
			}
		}
	case g.caps[HybridSearch] && g.oneIn(2):
		t := g.world.model.table(s.table).Table
		if ix := g.pickIndex(t, IndexVector); ix.Column != "" {
			c, _ := t.column(ix.Column)
			s.verb, s.beside, s.vector, s.n = doHybrid, c.Name, g.vector(c.Dim, ix.Metric), pick(g, 2, 1, 3, 10)
		}
	}
}
