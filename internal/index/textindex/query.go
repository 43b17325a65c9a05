package textindex

import (
	"cmp"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/internal/base/analysis"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
)

// A Field is a column that is searched. Its scores are multiplied by its Weight, which is positive.
type Field struct {
	Language string
	Weight   float64
}

// A Syntax says how to read the text of a query.
type Syntax uint8

// The syntaxes.
const (
	AnyWord Syntax = iota
	AllWords
	SearchBox
)

// A Query is some patterns, in groups. A row matches if it has a pattern of each group and none
// that is excluded, and its score is the sum of theirs.
type Query struct {
	fields   []Field
	patterns []pattern // distinct, and sorted
	keys     []key     // likewise: all that the patterns look up
	groups   uint64    // a bit for each
	distinct int       // the patterns when they were last joined
}

// A key is a term of a field. With a prefix, it also stands for all the terms that start so.
type key struct {
	field        int
	term, prefix string
}

func (k key) compare(o key) int {
	return cmp.Or(k.field-o.field, strings.Compare(k.term, o.term), strings.Compare(k.prefix, o.prefix))
}

// has reports whether k stands for a term.
func (k key) has(term string) bool {
	return term == k.term || k.prefix != "" && strings.HasPrefix(strings.TrimPrefix(term, wholeMark), k.prefix)
}

// A pattern is a word, or the words of a phrase, in one field.
type pattern struct {
	steps    []step
	groups   uint64
	excluded bool
	halved   bool // it is one of two spellings, which a row may both have
}

type step struct {
	key
	place  uint32 // counted from the first step
	number int    // among the query's keys
}

func (p *pattern) field() int { return p.steps[0].field }

func comparePatterns(a, b pattern) int {
	return slices.CompareFunc(a.steps, b.steps, func(x, y step) int { return cmp.Or(x.compare(y.key), cmp.Compare(x.place, y.place)) })
}

// NewQuery analyses a text for each of some fields. A repeated word or phrase counts once.
func NewQuery(fields []Field, text string, syntax Syntax) (*Query, error) {
	q := &Query{fields: fields, patterns: make([]pattern, 0, 4)}
	switch {
	case syntax == SearchBox:
		q.addClauses(parse(text))
	case len(text) > limits.FilterBytes:
		return nil, errs.Invalid("the text to search for is over the limit of %d bytes", limits.FilterBytes)
	case syntax == AllWords:
		clauses := clausesOf(text, limits.QueryClauses+1)
		if len(clauses) > limits.QueryClauses || !q.addClauses(clauses) {
			return nil, errs.Invalid("a search for all words takes at most %d, and %d words or characters with no space between", limits.QueryClauses, limits.PhraseWords)
		}
	default:
		for field := range fields {
			if !q.addAny(field, text) {
				return nil, errs.Invalid("the text to search for is over the limit of %d characters of scripts without spaces", limits.QueryGrams)
			}
		}
	}
	q.join()
	q.numberKeys()
	return q, nil
}

func (q *Query) analyzer(field int) analysis.Analyzer { return analysis.For(q.fields[field].Language) }

// addAny makes one group of the words of a text. Where no spaces tell them, it takes every few
// characters in a row for one. Each of those is a phrase to seek, so it reports false if they are too many.
func (q *Query) addAny(field int, text string) bool {
	run, covered, grams := make([]analysis.Word, 0, 4), true, 0
	q.analyzer(field).Words(text, func(w analysis.Word) {
		if grams += oneIf(w.Gram > 0); grams > limits.QueryGrams {
			return
		}
		if n := len(run); n > 0 && (w.Gram != run[0].Gram || w.Place != run[n-1].Place+1) {
			if !covered {
				q.add(field, run, false, pattern{groups: 1})
			}
			run, covered = run[:0], true
		}
		if run, covered = append(run, w), false; len(run) >= int(w.Gram) {
			q.add(field, run, false, pattern{groups: 1})
			run, covered = slices.Delete(run, 0, 1), true
		}
	})
	if !covered {
		q.add(field, run, false, pattern{groups: 1})
	}
	return grams <= limits.QueryGrams
}

// addClauses reports false if it has cut a phrase short.
func (q *Query) addClauses(clauses []clause) (whole bool) {
	whole = true
	var words []analysis.Word
	var group uint64
	for i, c := range clauses {
		if !c.or {
			group = 1 << i
		}
		p := pattern{groups: group}
		if c.excluded {
			p = pattern{excluded: true}
		}
		for field := range q.fields {
			words = words[:0]
			q.analyzer(field).Words(c.text, func(w analysis.Word) {
				if len(words) < limits.PhraseWords {
					words = append(words, w)
				} else {
					whole = false
				}
			})
			if len(words) > 0 {
				q.add(field, words, c.prefix && words[len(words)-1].Gram == 0, p)
			}
		}
	}
	return whole
}

// add adds patterns like p for a word or a phrase.
func (q *Query) add(field int, words []analysis.Word, prefix bool, p pattern) {
	a := q.analyzer(field)
	q.groups |= p.groups
	if len(q.patterns) >= 2*q.distinct+1024 { // a long text repeats its words
		q.join()
	}
	if len(words) == 1 && !prefix {
		terms := a.Spellings(make([]string, 0, 2), words[0].Text)
		p.halved = len(terms) > 1 && !a.Plain()
		for _, term := range terms {
			p.steps = []step{{key: key{field: field, term: term}}}
			q.patterns = append(q.patterns, p)
		}
		return
	}
	p.steps = make([]step, len(words))
	var bare []step // as typed without accents, if those change a stem
	for i, w := range words {
		s, forms := step{key: key{field: field}, place: w.Place - words[0].Place}, analysis.Forms{}
		if prefix && i == len(words)-1 {
			s.prefix, s.term = a.Prefix(w.Text)
		} else {
			forms = a.Forms(w.Text)
			s.term = forms.Term
		}
		if p.steps[i] = s; forms.Bare != "" && bare == nil {
			bare = append(make([]step, 0, len(words)), p.steps[:i]...)
		}
		if s.term = cmp.Or(forms.Bare, s.term); bare != nil {
			bare = append(bare, s)
		}
	}
	p.halved = bare != nil
	if q.patterns = append(q.patterns, p); p.halved {
		p.steps = bare
		q.patterns = append(q.patterns, p)
	}
}

// join sorts the patterns, and makes one of those that are equal.
func (q *Query) join() {
	slices.SortFunc(q.patterns, comparePatterns)
	distinct := q.patterns[:0]
	for _, p := range q.patterns {
		if n := len(distinct) - 1; n >= 0 && comparePatterns(distinct[n], p) == 0 {
			distinct[n].groups, distinct[n].excluded = distinct[n].groups|p.groups, distinct[n].excluded || p.excluded
			distinct[n].halved = distinct[n].halved && p.halved
		} else {
			distinct = append(distinct, p)
		}
	}
	q.patterns, q.distinct = distinct, len(distinct)
}

// numberKeys lists what the patterns look up.
func (q *Query) numberKeys() {
	q.keys = make([]key, 0, len(q.patterns))
	for _, p := range q.patterns {
		for _, s := range p.steps {
			q.keys = append(q.keys, s.key)
		}
	}
	slices.SortFunc(q.keys, key.compare)
	q.keys = slices.Compact(q.keys)
	for _, p := range q.patterns {
		for i := range p.steps {
			p.steps[i].number, _ = slices.BinarySearchFunc(q.keys, p.steps[i].key, key.compare)
		}
	}
}

// finder returns a function that visits the number of each key of a field that stands for a term.
func (q *Query) finder(field int) func(term string, visit func(number int)) {
	var prefixes []int
	for i, k := range q.keys {
		if k.field == field && k.prefix != "" {
			prefixes = append(prefixes, i)
		}
	}
	return func(term string, visit func(int)) {
		if i, ok := slices.BinarySearchFunc(q.keys, key{field: field, term: term}, key.compare); ok {
			visit(i)
		}
		for _, i := range prefixes {
			if q.keys[i].has(term) {
				visit(i)
			}
		}
	}
}
