//go:build linux

package main

import (
	"math/rand/v2"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/column"
)

// pairSpec is the narrowest table that a filter can cut, and so has the most keys for its bytes.
var pairSpec = freshet.TableSpec{Key: []string{"id"}, Schema: arrow.NewSchema([]arrow.Field{
	{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "v", Type: arrow.PrimitiveTypes.Int64},
}, nil)}

// pairs are rows in which v is the last digit of id.
type pairs struct {
	ids, values []int64
	rng         *rand.Rand
}

func (p *pairs) fill(n int, id func(i int) int) *pairs {
	p.ids, p.values = p.ids[:0], p.values[:0]
	for i := range n {
		id := int64(id(i))
		p.ids, p.values = append(p.ids, id), append(p.values, id%10)
	}
	return p
}

// random makes the rows those of n ids below keys.
func (p *pairs) random(n, keys int) *pairs {
	if p.rng == nil {
		p.rng = rand.New(rand.NewPCG(1, 2))
	}
	return p.fill(n, func(int) int { return p.rng.IntN(keys) })
}

// batch returns the rows, which it shares.
func (p *pairs) batch() arrow.RecordBatch {
	cols := []arrow.Array{column.Numbers(arrow.PrimitiveTypes.Int64, p.ids), column.Numbers(arrow.PrimitiveTypes.Int64, p.values)}
	return array.NewRecordBatch(pairSpec.Schema, cols, int64(len(p.ids)))
}

// eachRun calls fn with the rows of the ids [from, to), some thousands at a time.
func eachRun(from, to int, fn func(*pairs) error) error {
	var rows pairs
	for ; from < to; from += len(rows.ids) {
		if err := fn(rows.fill(min(to-from, 50_000), func(i int) int { return from + i })); err != nil {
			return err
		}
	}
	return nil
}
