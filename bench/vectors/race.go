package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/hnswlib"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

// The states in which a table is searched.
const asLoaded, afterChurn = "as loaded", "after churn"

// A side is Freshet or a peer, with a curve for each of its best settings.
type side struct {
	name   string
	curves []*quiz.Curve
	close  func()
}

// best returns the side's fastest curve at a recall.
func (s side) best(recall float64) *quiz.Curve {
	return slices.MaxFunc(s.curves, func(a, b *quiz.Curve) int { return cmp.Compare(a.RateAt(recall), b.RateAt(recall)) })
}

func (s *set) graphMetric() hnswlib.Metric {
	if s.cosine {
		return hnswlib.Cosine
	}
	return hnswlib.L2
}

// openGraph loads hnswlib's graph of the whole set. The churn only moves vectors
// between keys, so after it the graph needs no more than its deletes.
func (s *set) openGraph(state string) (side, error) {
	err := cached(s.path("hnswlib"), func(path string) error {
		g, err := hnswlib.New(s.dim, s.graphMetric(), s.rows())
		if err != nil {
			return err
		}
		defer g.Close()
		if err := g.PutOnAllCores(dataset.FirstKeys(s.rows()), s.loaded.Rows.Values); err != nil {
			return err
		}
		return g.Save(path)
	})
	if err != nil {
		return side{}, err
	}
	g, err := hnswlib.Load(s.dim, s.graphMetric(), s.path("hnswlib"))
	if err != nil {
		return side{}, err
	}
	q, c := s.loaded, &quiz.Curve{Name: "hnswlib", Search: quiz.SearchGraph(g)}
	if state == afterChurn {
		q, err = s.churned, g.Delete(s.placesOf(s.deleted))
	}
	if err == nil {
		c.Points, err = cachedJSON(s.path("hnswlib-"+strings.ReplaceAll(state, " ", "-")+".json"), func() ([]quiz.Point, error) {
			err := c.Climb(q, quiz.Efs, recalls[len(recalls)-1])
			return c.Points, err
		})
	}
	if err != nil {
		g.Close()
		return side{}, err
	}
	return side{"hnswlib", []*quiz.Curve{c}, g.Close}, nil
}

// withPeers opens the chosen peers for the time of a call.
func (s *set) withPeers(ctx context.Context, state string, use func([]side) error) error {
	var sides []side
	for _, peer := range []struct {
		name string
		open func() (side, error)
	}{
		{"hnswlib", func() (side, error) { return s.openGraph(state) }},
		{"faiss", func() (side, error) { return s.openStatic(ctx, "faiss") }},
		{"scann", func() (side, error) { return s.openStatic(ctx, "ScaNN") }},
	} {
		if !s.peers[peer.name] {
			continue
		}
		opened, err := peer.open()
		if err != nil {
			return fmt.Errorf("%s: %w", peer.name, err)
		}
		defer opened.close()
		sides = append(sides, opened)
	}
	return use(sides)
}

func (s *set) fillCache(ctx context.Context) error {
	for _, state := range []string{asLoaded, afterChurn} {
		if err := s.withPeers(ctx, state, func([]side) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// race times Freshet and its peers in turn, and compares them at each recall.
func (l *life) race(ctx context.Context, state string, q *quiz.Quiz, search quiz.Searcher) error {
	ours := &quiz.Curve{Name: "Freshet", Search: search}
	if err := l.watch(func() error { return ours.Climb(q, quiz.Efs, recalls[len(recalls)-1]) }); err != nil {
		return err
	}
	return l.withPeers(ctx, state, func(peers []side) error {
		// Loading the peers may have pushed the table out of the page cache.
		recall, err := q.Recall(search, 0)
		if err != nil {
			return err
		}
		l.judge(fmt.Sprintf("Recall with the default Ef, %s, %s", state, l.name), fmt.Sprintf("%.3f", recall), recall, "", measure.Target{})

		sides := append([]side{{name: "Freshet", curves: []*quiz.Curve{ours}}}, peers...)
		plotted := l.plot != "" && l.name == l.main
		var curves []*quiz.Curve
		for _, s := range sides {
			curves = append(curves, s.curves...)
		}
		if !plotted {
			for _, c := range curves {
				c.Narrow(recalls...)
			}
		}
		if err := q.Time(l.Env, curves...); err != nil {
			return err
		}
		for _, recall := range recalls {
			l.reportRace(fmt.Sprintf("recall %g, %s, %s", recall, state, l.name), recall, sides)
		}
		if plotted {
			panel := quiz.Panel{Title: fmt.Sprintf("%s, %s × %d, %s", l.name, measure.Number(float64(l.rows())), l.dim, state)}
			for _, s := range sides {
				panel.Curves = append(panel.Curves, quiz.Frontier(s.name, s.curves...))
			}
			l.panels = append(l.panels, panel)
		}
		return nil
	})
}

// reportRace compares the first side, which is Freshet, with the others.
func (s *set) reportRace(where string, recall float64, sides []side) {
	work := "Search at " + where + ", queries/s"
	var ours, fastest float64
	var static string
	for i, side := range sides {
		c := side.best(recall)
		rate := c.RateAt(recall)
		if rate == 0 {
			s.settings.Add(where, side.name, "", "does not reach this recall")
			continue
		}
		settings := fmt.Sprintf("ef %d", c.EfAt(recall))
		switch {
		case i == 0:
			ours = rate
		case c.Timer == nil:
			s.Compare(work, ours, side.name, rate, s.search)
		default:
			settings = fmt.Sprintf("%s, %d probes", c.Name, c.EfAt(recall))
			if rate > fastest {
				static, fastest = side.name, rate
			}
		}
		s.settings.Add(where, side.name, measure.Number(rate), settings)
	}
	if fastest > 0 {
		s.Compare(work, ours, static+", the fastest static peer", fastest, measure.Target{Must: 0.7, Aim: 1.2})
	}
}
