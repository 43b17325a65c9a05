package lsmtest_test

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

func (t tree) identity(table string, row lsmtest.Row) string {
	def := t.defs[table]
	switch t.bug {
	case hashAsIdentity:
		return fmt.Sprint(crc32.ChecksumIEEE([]byte(def.KeyOf(row))) % 16)
	case keysInSeconds:
		if at, ok := row[def.Key[0]].(time.Time); ok && len(def.Key) == 1 {
			return fmt.Sprint(at.Unix())
		}
	case joinedKeyParts:
		return fmt.Sprint(row[def.Key[0]], row[def.Key[len(def.Key)-1]])
	}
	return def.KeyOf(row)
}

func (t tree) sources() [][]version {
	if t.bug == frozenUnread {
		t.frozen = nil
	}
	return append(slices.Clip(t.gens), t.frozen, t.active)
}

// versions returns a table's versions, newest first, back to its last truncation.
func versions(table string, sources [][]version) []version {
	var all []version
	for _, source := range slices.Backward(sources) {
		for _, v := range slices.Backward(source) {
			if v.table != table {
				continue
			}
			if all = append(all, v); v.key == nil {
				return all
			}
		}
	}
	return all
}

func (t tree) dedup(all []version) []version {
	seen := make(map[string]bool, len(all))
	return slices.DeleteFunc(all, func(v version) bool {
		blocked := seen[v.identity] && v.key != nil
		seen[v.identity] = true
		return blocked
	})
}

func (t tree) newest(table string, sources [][]version) []version {
	return t.dedup(versions(table, sources))
}

func (t tree) byKey(table string) map[string]version {
	m := map[string]version{}
	for _, v := range t.newest(table, t.sources()) {
		if v.key != nil {
			m[v.identity] = v
		}
	}
	return m
}

func (t tree) live(table string, where *lsmtest.Filter) []version {
	rejected := func(v version) bool {
		if t.bug == twoValuedNot && where != nil && where.Op == lsmtest.Not {
			return v.row == nil || where.Operands[0].Passes(v.row)
		}
		return v.row == nil || !where.Passes(t.asCompared(table, v.row))
	}
	sources := t.sources()
	if t.bug == prunedStopsBlocking && where != nil {
		gens := slices.DeleteFunc(slices.Clone(t.gens), func(gen []version) bool {
			return !slices.ContainsFunc(gen, func(v version) bool { return !rejected(v) })
		})
		sources = append(gens, t.frozen, t.active)
	}
	all := versions(table, sources)
	if t.bug == filterBeforeDedup {
		all = slices.DeleteFunc(all, func(v version) bool { return v.row != nil && rejected(v) })
	}
	return slices.DeleteFunc(t.dedup(all), rejected)
}

func (t tree) Close() error { return nil }

func (t tree) Get(_ context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	k := t.identity(table, key)
	for _, source := range slices.Backward(t.sources()) {
		for i := len(source) - 1; i >= 0; i-- {
			if v := &source[i]; (v.key == nil || v.identity == k) && v.table == table {
				return v.row, nil
			}
		}
	}
	return nil, nil
}

func (t tree) Scan(_ context.Context, q lsmtest.Query) (rows []lsmtest.Row, _ error) {
	if t.bug == limitBeforeDedup && q.Limit > 0 {
		all := versions(q.Table, t.sources())
		t.gens, t.frozen, t.active = nil, nil, all[:min(q.Limit, len(all))]
		slices.Reverse(t.active)
	}
	for _, v := range t.live(q.Table, q.Where) {
		if t.bug == selectBeforeFilter && !q.Where.Passes(t.project(v.row, q.Select)) {
			continue
		}
		if q.Limit == 0 || len(rows) < q.Limit {
			rows = append(rows, t.project(v.row, q.Select))
		}
	}
	return rows, nil
}

func (t tree) Count(_ context.Context, q lsmtest.Query) (n int, _ error) {
	if t.bug != physicalCounts || q.Where != nil {
		return len(t.live(q.Table, q.Where)), nil
	}
	for _, source := range t.sources() {
		n += len(tree{defs: t.defs, active: source}.live(q.Table, nil))
	}
	return n, nil
}

func (t tree) Search(_ context.Context, q lsmtest.Nearest) (hits []lsmtest.Hit, _ error) {
	nearest := func(all []version, k int) []version {
		all = slices.DeleteFunc(all, func(v version) bool { return v.row[q.Column] == nil || !q.Where.Passes(v.row) })
		for i := range all {
			all[i].distance = t.distance(q.Metric, q.Vector, all[i].row[q.Column].([]float32))
		}
		slices.SortFunc(all, func(a, b version) int { return cmp.Compare(a.distance, b.distance) })
		if t.bug == farthestIfFiltered && q.Where != nil {
			return all[max(len(all)-k, 0):]
		}
		return all[:min(k, len(all))]
	}
	candidates := t.live(q.Table, nil)
	switch t.bug {
	case dedupAmongHits:
		candidates = nearest(versions(q.Table, t.sources()), 4*q.K)
		slices.SortFunc(candidates, func(a, b version) int { return cmp.Compare(b.seq, a.seq) })
		candidates = t.dedup(candidates)
	case fixedOverFetch:
		fetched := nearest(versions(q.Table, t.sources()), 4*q.K)
		candidates = slices.DeleteFunc(candidates, func(v version) bool {
			return !slices.ContainsFunc(fetched, func(f version) bool { return f.seq == v.seq })
		})
	}
	for _, v := range nearest(candidates, q.K) {
		hits = append(hits, lsmtest.Hit{Row: t.project(v.row, q.Select), Score: float64(v.distance)})
	}
	return hits, nil
}

func (t tree) SearchText(_ context.Context, q lsmtest.Match) (hits []lsmtest.Hit, _ error) {
	corpus := t.live(q.Table, nil)
	if t.bug == deadRowsScored {
		corpus = versions(q.Table, t.sources())
	}
	padded := func(v version) string {
		return " " + strings.ReplaceAll(strings.ToLower(v.row[q.Column].(string)), " ", "  ") + " "
	}
	length := func(v version) float64 { return float64(len(strings.Fields(padded(v)))) }
	corpus = slices.DeleteFunc(corpus, func(v version) bool { return v.row[q.Column] == nil })
	n, total, df := float64(len(corpus)), 0.0, map[string]float64{}
	terms := strings.Fields(strings.ToLower(q.Text))
	for _, v := range corpus {
		total += length(v)
		for _, w := range terms {
			df[w] += min(1, float64(strings.Count(padded(v), " "+w+" ")))
		}
	}
	for _, v := range t.live(q.Table, q.Where) {
		if v.row[q.Column] == nil {
			continue
		}
		score := 0.0
		for _, w := range terms {
			tf := float64(strings.Count(padded(v), " "+w+" "))
			score += math.Log((n+1)/(df[w]+0.5)) * 2.2 * tf / (tf + 0.3 + 0.9*length(v)*n/total)
		}
		if score > 0 {
			hits = append(hits, lsmtest.Hit{Row: t.project(v.row, q.Select), Score: score})
		}
	}
	slices.SortFunc(hits, func(a, b lsmtest.Hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits[:min(q.K, len(hits))], nil
}

func (t tree) Offsets(context.Context) (map[string]int64, error) { return t.offsets, nil }

func (t tree) RowIDs(_ context.Context, table string) (map[uint64]lsmtest.Row, error) {
	rows := map[uint64]lsmtest.Row{}
	for _, v := range t.live(table, nil) {
		rows[v.id] = v.row
	}
	return rows, nil
}

func (t tree) Take(ctx context.Context, table string, ids []uint64) (rows []lsmtest.Row, _ error) {
	live, err := t.RowIDs(ctx, table)
	for _, id := range ids {
		rows = append(rows, live[id])
	}
	return rows, err
}

func (t tree) Changes(_ context.Context, table, cursor string) (ops []lsmtest.Op, next string, _ error) {
	var since uint64
	var seen int
	_, _ = fmt.Sscan(cursor, &since, &seen) // the empty cursor leaves them zero
	alters := t.altersOf(table)
	reused := t.bug != cursorOutlivesName && reusesName(alters[min(seen, len(alters)):])
	if cursor != "" && (since < t.floors[table] || reused) {
		return nil, "", lsmtest.ErrExpired
	}
	for _, v := range slices.Backward(t.newest(table, t.sources())) {
		switch {
		case v.seq <= since:
		case v.key == nil:
			ops = append(ops, lsmtest.Op{Kind: lsmtest.OpTruncate})
		case v.row != nil:
			ops = append(ops, lsmtest.Op{Kind: lsmtest.OpUpsert, Rows: []lsmtest.Row{v.row}})
		case t.bug != feedWithoutDeletes:
			ops = append(ops, lsmtest.Op{Kind: lsmtest.OpDelete, Rows: []lsmtest.Row{v.key}})
		}
	}
	return ops, fmt.Sprint(t.seq, len(alters)), nil
}

func (e *reference) view() tree {
	e.Lock()
	defer e.Unlock()
	return e.tree
}

func (e *reference) Get(ctx context.Context, table string, key lsmtest.Row) (lsmtest.Row, error) {
	return e.view().Get(ctx, table, key)
}

func (e *reference) Scan(ctx context.Context, q lsmtest.Query) ([]lsmtest.Row, error) {
	return e.view().Scan(ctx, q)
}

func (e *reference) Search(ctx context.Context, q lsmtest.Nearest) ([]lsmtest.Hit, error) {
	if e.bug != graphUnused {
		e.searches++
	}
	return e.tree.Search(ctx, q)
}

func (e *reference) GraphSearches() int { return e.searches }

func (e *reference) Snapshot(context.Context) (lsmtest.View, error) {
	if e.bug == movingSnapshot {
		return &e.tree, nil
	}
	return e.tree, nil
}
