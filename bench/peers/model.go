package main

import (
	"math"

	"github.com/freshet-db/freshet/bench/internal/dataset"
)

// A model knows the live rows after a prefix of a stream of upserts.
type model struct {
	stream dataset.Stream
	next   int64   // the ts of the next upsert
	newest []int64 // the ts of each key's live row, or -1
	live   int
	answer scanAnswer
}

// newModel returns the model of the first upserts of the standard stream.
func (b *bench) newModel() *model {
	keys := b.Scaled(1_000_000)
	m := &model{stream: dataset.Uniform(keys), newest: make([]int64, keys)}
	for key := range m.newest {
		m.newest[key] = -1
	}
	m.apply(b.Scaled(2000) * batchRows)
	return m
}

// apply takes in the next n upserts.
func (m *model) apply(n int) {
	for range n {
		key := m.stream(m.next)
		if old := m.newest[key]; old < 0 {
			m.live++
		} else {
			m.count(key, old, -1)
		}
		m.count(key, m.next, +1)
		m.newest[key] = m.next
		m.next++
	}
}

// count adds a row to the scan's answer, or takes it away.
func (m *model) count(key, ts, sign int64) {
	if value, null := dataset.Value(ts); !null && value > dataset.Threshold {
		m.answer.rows += sign
		m.answer.ids += sign * key
		m.answer.values += sign * int64(math.Float64bits(value))
	}
}

// rows yields the live rows in the order of their writes.
func (m *model) rows(yield func(dataset.Row) bool) {
	for ts := range m.next {
		if m.newest[m.stream(ts)] == ts && !yield(m.stream.Row(ts)) {
			return
		}
	}
}

func (m *model) digest() (d dataset.Digest) {
	for row := range m.rows {
		d.Add(row)
	}
	return d
}

// A scanAnswer sums up the result of the filtered scan, in any order.
type scanAnswer struct{ rows, ids, values int64 }

func (a *scanAnswer) add(ids []int64, values []float64) {
	sum := *a
	for i, id := range ids {
		sum.ids += id
		sum.values += int64(math.Float64bits(values[i]))
	}
	sum.rows += int64(len(ids))
	*a = sum
}
