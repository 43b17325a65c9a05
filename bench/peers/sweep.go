package main

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

var efs = []int{10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640}

// A curve is the recall and speed of one searcher at rising values of ef.
type curve struct {
	name   string
	search searcher
	points []point
}

type point struct {
	ef           int
	recall, rate float64
}

func (p point) String() string {
	return fmt.Sprintf("(%d: %.3f at %s/s)", p.ef, p.recall, measure.Number(p.rate))
}

// queryRate returns the side that answers a quiz again and again.
func (b *bench) queryRate(name string, q *quiz, search searcher, ef int) measure.Side {
	h := newHits(q.queries.Len())
	return func() (float64, error) {
		return measure.Repeat(name, b.turn(100*time.Millisecond), func() (int, error) { return q.queries.Len(), search(q, ef, h) })
	}
}

// sweep raises ef on each curve until its recall is enough, and then times all
// the points in turn.
func (b *bench) sweep(q *quiz, enough float64, curves ...*curve) error {
	var points []*point
	sides := map[*point]measure.Side{}
	for _, c := range curves {
		for _, ef := range efs {
			recall, err := q.recall(c.search, ef)
			if err != nil {
				return fmt.Errorf("%s at ef %d: %w", c.name, ef, err)
			}
			if c.points = append(c.points, point{ef: ef, recall: recall}); recall >= enough {
				break
			}
		}
		for i := range c.points {
			p := &c.points[i]
			points, sides[p] = append(points, p), onCores(1, b.queryRate(c.name+" search", q, c.search, p.ef))
		}
	}
	// Points that will be compared run close in time.
	slices.SortStableFunc(points, func(a, b *point) int { return cmp.Compare(a.recall, b.recall) })
	order := make([]measure.Side, len(points))
	for i, p := range points {
		order[i] = sides[p]
	}
	measure.Settle()
	rates, err := measure.InTurn(b.Rounds, order...)
	if err != nil {
		return err
	}
	for i, p := range points {
		p.rate = rates[i]
	}
	for _, c := range curves {
		log.Printf("%s, by ef: %v", c.name, c.points)
	}
	return nil
}

// nines stretches recall so that 0.9, 0.99 and 0.999 are evenly spaced. On that
// scale the logarithm of a graph's speed is close to a straight line.
func nines(recall float64) float64 { return -math.Log10(max(1-recall, 1e-4)) }

// rateAt returns the queries per second at a recall, between the two points
// around it. If the least ef gives more recall than that, its rate counts. If no
// ef gives enough, the rate is zero.
func (c *curve) rateAt(recall float64) float64 {
	i := slices.IndexFunc(c.points, func(p point) bool { return p.recall >= recall })
	switch i {
	case -1:
		return 0
	case 0:
		return c.points[0].rate
	}
	below, above := c.points[i-1], c.points[i]
	share := (nines(recall) - nines(below.recall)) / (nines(above.recall) - nines(below.recall))
	return below.rate * math.Pow(above.rate/below.rate, share)
}
