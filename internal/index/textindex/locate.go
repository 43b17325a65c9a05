package textindex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/base/analysis"
)

// A Range is the bytes [Start, End) of a text.
type Range struct{ Start, End int }

// A Locator finds the patterns of a query in the texts of one field. It serves one goroutine.
type Locator struct {
	query    *Query
	analyzer analysis.Analyzer
	find     func(term string, visit func(number int))
	keysOf   map[string][]int // by the word, for the first few thousand

	seen  map[int][]sighted // by the number of the key, in the last text
	order []int             // those numbers
}

type sighted struct {
	place uint32
	Range
}

// Locator returns one for a field.
func (q *Query) Locator(field int) *Locator {
	return &Locator{query: q, analyzer: q.analyzer(field), find: q.finder(field), keysOf: map[string][]int{}, seen: map[int][]sighted{}}
}

// read notes where a text has each key, given a method of the analyzer.
func (l *Locator) read(text string, words func(string, func(analysis.Word))) {
	for _, number := range l.order {
		l.seen[number] = l.seen[number][:0]
	}
	l.order = l.order[:0]
	words(text, func(w analysis.Word) {
		for _, number := range l.keys(w.Text) {
			if len(l.seen[number]) == 0 {
				l.order = append(l.order, number)
			}
			l.seen[number] = append(l.seen[number], sighted{w.Place, Range{w.Start, w.End}})
		}
	})
}

// keys returns the numbers of those that stand for a word.
func (l *Locator) keys(word string) []int {
	const remembered, longest = 4096, 64
	numbers, ok := l.keysOf[word]
	if ok {
		return numbers
	}
	note := func(number int) {
		if !slices.Contains(numbers, number) {
			numbers = append(numbers, number)
		}
	}
	f := l.analyzer.Forms(word)
	l.find(f.Term, note)
	if f.Bare != "" {
		l.find(f.Bare, note)
	}
	if f.Whole != "" {
		l.find(wholeMark+f.Whole, note)
	}
	if len(l.keysOf) < remembered && len(word) <= longest {
		l.keysOf[strings.Clone(word)] = numbers
	}
	return numbers
}

// each visits where the last text has a pattern.
func (l *Locator) each(p *pattern, visit func(Range)) {
next:
	for _, first := range l.seen[p.steps[0].number] {
		for _, s := range p.steps[1:] {
			seen := l.seen[s.number]
			i, ok := slices.BinarySearchFunc(seen, first.place+s.place, func(x sighted, place uint32) int { return cmp.Compare(x.place, place) })
			if !ok {
				continue next
			}
			first.End = seen[i].End
		}
		visit(first.Range)
	}
}

// count returns how often a text has a pattern.
func (l *Locator) count(text string, p *pattern) (n uint32) {
	l.read(text, l.analyzer.Words)
	l.each(p, func(Range) { n++ })
	return n
}

// Ranges returns where a text has the words and phrases that the query asks for, in order.
// Those that overlap or touch are joined.
func (l *Locator) Ranges(text string) (ranges []Range) {
	l.read(text, l.analyzer.Locate)
	for i := range l.query.patterns {
		if p := &l.query.patterns[i]; !p.excluded {
			l.each(p, func(r Range) { ranges = append(ranges, r) })
		}
	}
	slices.SortFunc(ranges, func(a, b Range) int { return a.Start - b.Start })
	joined := ranges[:0]
	for _, r := range ranges {
		if last := len(joined) - 1; last >= 0 && r.Start <= joined[last].End {
			joined[last].End = max(joined[last].End, r.End)
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}
