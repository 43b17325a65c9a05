package quiz

import (
	"cmp"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"github.com/freshet-db/freshet/bench/internal/measure"
)

// Efs is the ladder that a sweep climbs, in steps of about √2.
var Efs = []int{10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640, 896, 1280, 1792, 2560, 3584, 5120}

// A Curve is the recall and speed of one searcher at rising values of ef.
type Curve struct {
	Name   string
	Search Searcher
	// Timer, if set, measures queries per second for a peer that keeps its own time.
	Timer  func(ef int) (float64, error)
	Points []Point
}

// A Point is one setting of a searcher. Its Rate is zero unless it has been timed.
type Point struct {
	Ef           int
	Recall, Rate float64
}

func (p Point) String() string {
	if p.Rate == 0 {
		return fmt.Sprintf("(%d: %.3f)", p.Ef, p.Recall)
	}
	return fmt.Sprintf("(%d: %.3f at %s/s)", p.Ef, p.Recall, measure.Number(p.Rate))
}

// Rate returns the side that answers the quiz again and again.
func (q *Quiz) Rate(env measure.Env, name string, search Searcher, ef int) measure.Side {
	h := NewHits(q.Queries.Len())
	return func() (float64, error) {
		return measure.Repeat(name, env.Turn(100*time.Millisecond), func() (int, error) { return q.Queries.Len(), search(q, ef, h) })
	}
}

// Climb gives the curve a point for each of some efs, until its recall is enough.
func (c *Curve) Climb(q *Quiz, efs []int, enough float64) error {
	for _, ef := range efs {
		recall, err := q.Recall(c.Search, ef)
		if err != nil {
			return fmt.Errorf("%s at ef %d: %w", c.Name, ef, err)
		}
		c.Points = append(c.Points, Point{Ef: ef, Recall: recall})
		if recall >= enough {
			break
		}
	}
	return nil
}

// Narrow drops the points that are not next to one of some recalls.
func (c *Curve) Narrow(recalls ...float64) {
	var kept []Point
	for _, recall := range recalls {
		if below, above, _, ok := c.around(recall); ok {
			kept = append(kept, below, above)
		}
	}
	c.Points = slices.DeleteFunc(c.Points, func(p Point) bool { return !slices.Contains(kept, p) })
}

// Time times all the points of some curves in turn, on one core.
func (q *Quiz) Time(env measure.Env, curves ...*Curve) error {
	var points []*Point
	sides := map[*Point]measure.Side{}
	for _, c := range curves {
		for i := range c.Points {
			p := &c.Points[i]
			points, sides[p] = append(points, p), measure.OnCores(1, q.Rate(env, c.Name+" search", c.Search, p.Ef))
			if c.Timer != nil {
				sides[p] = func() (float64, error) { return c.Timer(p.Ef) }
			}
		}
	}
	// Points that will be compared run close in time.
	slices.SortStableFunc(points, func(a, b *Point) int { return cmp.Compare(a.Recall, b.Recall) })
	order := make([]measure.Side, len(points))
	for i, p := range points {
		order[i] = sides[p]
	}
	measure.Settle()
	rates, err := measure.InTurn(env.Rounds, order...)
	if err != nil {
		return err
	}
	for i, p := range points {
		p.Rate = rates[i]
	}
	for _, c := range curves {
		log.Printf("%s, by ef: %v", c.Name, c.Points)
	}
	return nil
}

// Sweep climbs each curve, and then times them all.
func (q *Quiz) Sweep(env measure.Env, enough float64, curves ...*Curve) error {
	for _, c := range curves {
		if err := c.Climb(q, Efs, enough); err != nil {
			return err
		}
	}
	return q.Time(env, curves...)
}

// nines stretches recall so that 0.9, 0.99 and 0.999 are evenly spaced. On that
// scale the logarithm of a graph's speed is close to a straight line.
func nines(recall float64) float64 { return -math.Log10(max(1-recall, 1e-4)) }

// around returns the two points around a recall, and its share of the way between
// them. If the least ef gives more recall than that, it is both points.
func (c *Curve) around(recall float64) (below, above Point, share float64, ok bool) {
	i := slices.IndexFunc(c.Points, func(p Point) bool { return p.Recall >= recall })
	switch i {
	case -1:
		return below, above, 0, false
	case 0:
		return c.Points[0], c.Points[0], 0, true
	}
	below, above = c.Points[i-1], c.Points[i]
	return below, above, (nines(recall) - nines(below.Recall)) / (nines(above.Recall) - nines(below.Recall)), true
}

// RateAt returns the queries per second at a recall, or zero if no point reaches it.
func (c *Curve) RateAt(recall float64) float64 {
	below, above, share, ok := c.around(recall)
	if !ok {
		return 0
	}
	return below.Rate * math.Pow(above.Rate/below.Rate, share)
}

// EfAt returns the ef that gives about a recall, or zero if no point reaches it.
func (c *Curve) EfAt(recall float64) int {
	below, above, share, ok := c.around(recall)
	if !ok {
		return 0
	}
	return int(math.Ceil(float64(below.Ef) * math.Pow(float64(above.Ef)/float64(below.Ef), share)))
}

// Frontier returns the points of some curves that none beats in both recall and speed.
func Frontier(name string, curves ...*Curve) *Curve {
	var all []Point
	for _, c := range curves {
		all = append(all, c.Points...)
	}
	best := slices.DeleteFunc(slices.Clone(all), func(p Point) bool {
		return slices.ContainsFunc(all, func(o Point) bool { return o.Recall >= p.Recall && o.Rate > p.Rate })
	})
	slices.SortFunc(best, func(a, b Point) int { return cmp.Compare(a.Recall, b.Recall) })
	return &Curve{Name: name, Points: best}
}
