package lsmtest

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A draft is a script at true size while it is being written. It is written as text,
// whose loops keep it short to print.
type draft struct {
	*generator
	lines []string
}

// add adds a line, if the engine has all that it needs.
func (d *draft) add(needs []Capability, format string, args ...any) {
	if !slices.ContainsFunc(needs, func(c Capability) bool { return !d.caps[c] }) {
		d.lines = append(d.lines, fmt.Sprintf(format, args...))
	}
}

// steps adds steps that have no arguments worth drawing, and need only their verb.
func (d *draft) steps(lines ...string) {
	for _, text := range lines {
		first, _, _ := strings.Cut(text, " ")
		d.add(with(verbs[verb(first)].needs), "%s", text)
	}
}

func with(needs ...Capability) []Capability { return needs }

// only returns text if the engine has c.
func (d *draft) only(c Capability, text string) string {
	if d.caps[c] {
		return text
	}
	return ""
}

// largeHistory returns the n-th history at true size. Their kinds take turns.
func (g *generator) largeHistory(n int) (Script, error) {
	kinds := []func(*draft){(*draft).manyKeys}
	if g.caps[Search] {
		kinds = append(kinds, (*draft).vectorsInLine)
	}
	if g.caps[Search] || g.caps[TextSearch] {
		kinds = append(kinds, (*draft).wideVectorsAndText)
	}
	d := &draft{g, []string{fmt.Sprintf("lsmtest 2 seed %d", g.intN(1000))}}
	kinds[n%len(kinds)](d)
	return Parse(strings.Join(d.lines, "\n"))
}

// manyKeys deletes over 2^14 rows in one batch, and leaves over 2^15 to a compaction.
// Its filters are narrow enough for an ordered index, and its times lie on both
// sides of 1970.
func (d *draft) manyKeys() {
	rows, deleted := 52_000+d.intN(2000), 17_000+d.intN(500)
	firstDeleted, half := d.intN(rows-deleted), rows/2
	keyType, key := "int64", "id=i"
	if d.oneIn(2) {
		keyType, key = "string", "id=string(i)"
	}
	timeType, instant := "int64", "%s"
	if d.caps[Timestamps] {
		timeType, instant = "timestamp", "timestamp(%s)"
	}
	at := func(seconds any) string { return fmt.Sprintf(instant, fmt.Sprint(seconds)) }
	row := func(modulo int) string {
		return fmt.Sprintf("{%s v=i%%%d t=%s%s%s}", key, modulo, at(term{times: 1, plus: int64(-half)}),
			d.only(Alter, " n=i%701"), d.only(Floats, " f=float64(i%503)"))
	}
	reads := func() {
		d.steps("await")
		for from := d.intN(3000) - half; from < half; from += 9000 {
			d.add(nil, "scan t where t >= %s and t < %s", at(from), at(from+40))
		}
		d.add(nil, "scan t where v = %d or v in (%d, null)", d.intN(900), d.intN(900))
		d.add(nil, "scan t where t is null")
		d.add(with(Count), "count t where t < %s and not v < %d", at(d.intN(half)), d.intN(900))
		d.add(with(Count, Alter), "count t where n >= %d and n < %d", d.intN(300), 300+d.intN(300))
		d.add(with(Count, Floats), "count t where f > %d.5 and f <= %d.0", d.intN(200), 201+d.intN(200))
		d.add(with(Limit, Projections), "scan t select (v) where v > %d limit %d", d.intN(400), 16_000+d.intN(1000))
		d.add(with(Pages), "page p t by (v desc) where v < 200 limit 50")
		d.add(with(Pages), "next p limit 50")
		d.add(with(Aggregates), "aggregate t (count(*), max(t)) by (v)")
	}

	d.add(nil, "table t (id %s, v int64, t %s%s%s) key (id)%s", keyType, timeType,
		d.only(Alter, ", n int32"), d.only(Floats, ", f float64"), d.only(OrderedIndex, " index ordered v index ordered t"))
	d.add(nil, "put t for 0..%d %s", rows-10_001, row(997))
	d.steps("flush")
	d.add(nil, "put t for %d..%d %s", rows-10_000, rows-1, row(997))
	d.steps("changes c1 t", "changes c2 t", "take t")
	d.add(nil, "delete t for %d..%d {%s}", firstDeleted, firstDeleted+deleted-1, key)
	d.add(nil, "put t for %d..%d by 301 {%s v=-1}", d.intN(300), rows, key)
	d.steps("changes c1 t")
	reads()
	d.steps("reopen", "flush", "compact", "changes c2 t", "gc", "check")
	d.add(nil, "put t for %d..%d by 29 %s", d.intN(29), rows, row(991))
	d.add(with(Patch), "patch t for %d..%d by 31 {%s v=null}", d.intN(31), rows, key)
	d.add(with(DeleteWhere), "purge t where v < 3")
	d.steps("take t", "flush", "crash")
	reads()
}

// vectorsInLine writes points in the order in which they lie, so that a stretch of
// rows which a search skips is a stretch of space in which it finds nothing.
func (d *draft) vectorsInLine() {
	rows := 30_000 + d.intN(1000)
	sweep := func(stride int, where string) {
		d.add(nil, "for %d..%d by %d search t vec [i 0] top 10 %s graph finds 1", d.intN(stride), rows, stride, where)
	}
	d.add(nil, "table t (id int64, v int64, vec vector 2) key (id) index vector vec")
	d.add(nil, "put t for 0..%d {id=i v=i%%3 vec=[i 1]}", rows)
	d.steps("flush")
	sweep(500, fmt.Sprintf("where v = %d", d.intN(3)))
	d.add(nil, "delete t for %d..%d {id=i}", 5000+d.intN(1000), 9000+d.intN(1000))
	d.add(nil, "put t for %d..%d by 17 {id=i v=3 vec=[i 900]}", d.intN(17), rows)
	sweep(1500, "")
	sweep(3000, "where v = 3")
}

// wideVectorsAndText has vectors wide enough to be indexed by short codes, words that
// thousands of rows share, and rows so long that blocks end by their bytes, at odd rows.
func (d *draft) wideVectorsAndText() {
	rows := 18_000 + d.intN(1000)
	moduli := []int{7, 11, 13, 17, 19, 23, 29, 31, 8, 9, 25, 37}
	vector := "[" + join(slices.Concat(moduli, moduli), " ", func(m int) string { return fmt.Sprintf("i%%%d", m) }) + "]"
	metric, pad := pick(d.generator, d.metrics()...), strings.Repeat("x", 500+d.intN(100))
	put := func(from, by int, text string) {
		d.add(nil, "put t for %d..%d by %d {id=i v=i%%10 pad=%q%s%s}", from, rows, by, pad,
			d.only(Search, " vec="+vector), d.only(TextSearch, fmt.Sprintf(" body=%q", text)))
	}
	reads := func() {
		for _, where := range []string{"", fmt.Sprintf("where v < %d", 2+d.intN(6))} {
			d.add(with(Search), "for %d..%d by 3000 search t vec %s top 10 %s graph", 1+d.intN(3000), rows, vector, where)
			d.add(with(TextSearch), "match t body %q top %d %s", d.text(2), pick(d.generator, 10, 500), where)
			d.add(with(TextSearch, Phrases), `phrase t body "hat red" top 500 %s`, where)
		}
	}
	d.add(nil, "table t (id int64, v int64, pad string%s%s) key (id)%s%s",
		d.only(Search, ", vec vector 24"), d.only(TextSearch, ", body string"),
		d.only(Search, " index vector vec "+string(metric)), d.only(TextSearch, " index text body"))
	put(1, 1, "red shoe")
	d.steps("flush")
	put(1, 7, "blue wool hat red red")
	d.add(nil, "delete t for %d..%d by 13 {id=i}", d.intN(13), rows)
	reads()
	d.steps("compact")
	put(1, 101, "wool")
	reads()
}

func (c *checker) largeHistories(ctx context.Context) error {
	searches := tallies{}
	for n := range c.cfg.LargeHistories {
		s, err := c.generator(3, n).largeHistory(n)
		if err != nil {
			return err
		}
		out, err := c.play(ctx, s, false)
		if err != nil {
			return fmt.Errorf("seed %d, history %d: %w", c.cfg.Seed, n, c.shrink(ctx, err))
		}
		c.report.LargeHistories++
		c.used[Large] = true
		c.record(s, out)
		searches.add(s, out, ", at true size")
		c.progress()
	}
	return c.judgeRecall(ctx, searches)
}
