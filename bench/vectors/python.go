package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-db/freshet/bench/internal/dataset"
	"github.com/freshet-db/freshet/bench/internal/measure"
	"github.com/freshet-db/freshet/bench/internal/quiz"
)

var (
	//go:embed static_peer.py
	staticScript string
	//go:embed lancedb_peer.py
	lanceScript string
)

// A script is a Python process that answers each line of JSON with another.
type script struct {
	cmd     *exec.Cmd
	input   io.WriteCloser
	replies *json.Decoder
}

func (b *bench) start(ctx context.Context, source string, env ...string) (*script, error) {
	cmd := exec.CommandContext(ctx, b.python, "-u", "-c", source)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	input, errInput := cmd.StdinPipe()
	output, errOutput := cmd.StdoutPipe()
	if err := errors.Join(errInput, errOutput, cmd.Start()); err != nil {
		return nil, fmt.Errorf("%w\n(install vectors/requirements.txt and pass -python, or pass -peers hnswlib)", err)
	}
	return &script{cmd, input, json.NewDecoder(output)}, nil
}

func (s *script) ask(request map[string]any, reply any) error {
	err := json.NewEncoder(s.input).Encode(request)
	if err == nil {
		err = s.replies.Decode(reply)
	}
	if err != nil {
		return fmt.Errorf("no answer from Python: %w", err)
	}
	return nil
}

func (s *script) close() {
	if err := errors.Join(s.input.Close(), s.cmd.Wait()); err != nil {
		log.Printf("Python: %v", err)
	}
}

// A finalist is an index and a number of rows to score again, with the numbers of probes worth trying.
type finalist struct {
	Name, Index string
	Rescore     int
	Probes      []int
}

// openStatic starts faiss or ScaNN on a copy of the rows that outlive the churn.
// It stands for both states: as loaded, Freshet has a ninth more to search.
func (s *set) openStatic(ctx context.Context, name string) (_ side, err error) {
	p, err := s.start(ctx, staticScript, "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1")
	if err != nil {
		return side{}, err
	}
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	library := strings.ToLower(name)
	err = p.ask(map[string]any{
		"library": library, "file": s.file, "dim": s.dim, "cosine": s.cosine, "rows": s.rows(),
		"dead": s.placesOf(s.deleted), "answers": s.churned.Answers, "recalls": recalls,
	}, new(any))
	if err != nil {
		return side{}, err
	}
	dir := s.path(library)
	if err := cached(dir, func(partial string) error { return p.ask(map[string]any{"tune": partial}, new(any)) }); err != nil {
		return side{}, err
	}
	var finalists []finalist
	if err := p.ask(map[string]any{"open": dir}, &finalists); err != nil {
		return side{}, err
	}
	opened := side{name: name, close: p.close}
	for i, f := range finalists {
		c := s.staticCurve(p, f)
		c.Points, err = cachedJSON(fmt.Sprintf("%s/points-%d.json", dir, i), func() ([]quiz.Point, error) {
			err := c.Climb(s.churned, f.Probes, recalls[len(recalls)-1])
			return c.Points, err
		})
		if err != nil {
			return side{}, err
		}
		opened.curves = append(opened.curves, c)
	}
	return opened, nil
}

func (s *set) staticCurve(p *script, f finalist) *quiz.Curve {
	search := func(probes int, d time.Duration, keys []int64) (float64, error) {
		reply := struct {
			Keys []int64
			Rate float64
		}{}
		err := p.ask(map[string]any{"index": f.Index, "rescore": f.Rescore, "probes": probes, "seconds": d.Seconds()}, &reply)
		copy(keys, reply.Keys)
		return reply.Rate, err
	}
	return &quiz.Curve{
		Name: f.Name,
		Search: func(q *quiz.Quiz, probes int, into quiz.Hits) error {
			_, err := search(probes, 0, into.Keys)
			q.Rescore(into)
			return err
		},
		Timer: func(probes int) (float64, error) { return search(probes, s.Turn(100*time.Millisecond), nil) },
	}
}

// lanceDB takes LanceDB through the load and the churn, once.
func (s *set) lanceDB(ctx context.Context) error {
	if !s.wants("lancedb") || !s.peers["lancedb"] {
		return nil
	}
	const asked = 100
	dir, err := os.MkdirTemp(s.Dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p, err := s.start(ctx, lanceScript, "LANCEDB_LOG=error")
	if err != nil {
		return err
	}
	defer p.close()
	job := map[string]any{
		"folder": dir, "file": s.file, "dim": s.dim, "k": quiz.K, "batch": quiz.BatchRows,
		"rows": s.rows(), "first_query": -queries, "queries": asked, "limits": []int{quiz.K, 10 * quiz.K, 100 * quiz.K},
	}
	if err := p.ask(job, new(any)); err != nil {
		return err
	}
	keys := dataset.FirstKeys(s.rows())
	for _, step := range []struct {
		state                  string
		q                      *quiz.Quiz
		keys, deleted, placeOf []int64
	}{{asLoaded, s.loaded, keys, []int64{}, keys}, {afterChurn, s.churned, s.changed, s.deleted, s.places}} {
		var reply struct {
			Writes   float64
			Searches []struct {
				Limit int
				Rate  float64
				Keys  [][]int64
			}
		}
		measure.Settle()
		if err := p.ask(map[string]any{"keys": step.keys, "places": step.placeOf, "deleted": step.deleted}, &reply); err != nil {
			return err
		}
		for _, found := range reply.Searches {
			recall, dead := gradeLeniently(step.q, found.Keys, step.placeOf)
			s.lance.Add(s.name+", "+step.state, measure.Number(reply.Writes), strconv.Itoa(found.Limit),
				fmt.Sprintf("%.3f", recall), measure.Number(found.Rate), measure.Percent(dead))
		}
	}
	return nil
}

// gradeLeniently returns the recall, and the share of hits that were deleted,
// which would fail any other side: LanceDB's delete does not reach its MemWAL.
func gradeLeniently(q *quiz.Quiz, hits [][]int64, placeOf []int64) (recall, dead float64) {
	share := 1 / float64(len(hits)*quiz.K)
	for query, keys := range hits {
		last, seen := q.Distance(query, q.Answers[query][quiz.K-1]), map[int64]bool{}
		for _, key := range keys {
			if place := placeOf[key]; q.Allows != nil && !q.Allows(query, place) {
				dead += share
			} else if !seen[key] && q.Distance(query, place) <= last {
				recall += share
			}
			seen[key] = true
		}
	}
	return recall, dead
}
