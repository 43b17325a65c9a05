package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/bench/internal/dataset"
)

//go:embed faiss_peer.py
var faissScript string

type faissResult struct {
	Build    float64
	Settings []setting
	probe    setting
}

// measureFaiss pipes the table's vectors and the rounds' answers to the script.
func measureFaiss(ctx context.Context, c config, python string, answers []answer) (r faissResult, err error) {
	table, err := copyTable(ctx, c.dir, layouts[0])
	if err != nil {
		return r, err
	}
	var input []io.Reader
	rows := 0
	for _, b := range table.batches {
		input = append(input, bytes.NewReader(arrow.GetBytes(floats(b.columns[vectorColumn]))))
		rows += b.columns[0].Len()
	}
	for _, a := range answers {
		input = append(input, bytes.NewReader(arrow.GetBytes(a.queries)), bytes.NewReader(arrow.GetBytes(a.ids)))
	}
	job, err := json.Marshal(map[string]any{
		"rows": rows, "dim": dataset.Dim, "rounds": len(answers), "queries": queries, "k": k, "lists": lists,
		"sub_vectors": subVectors, "probes": probeCounts, "min_recall": minRecall, "threads": runtime.GOMAXPROCS(0),
	})
	if err != nil {
		return r, err
	}
	cmd := exec.CommandContext(ctx, python, "-c", faissScript, string(job))
	cmd.Stdin, cmd.Stderr = io.MultiReader(input...), os.Stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &r)
	}
	r.probe = fastest(r.Settings)
	return r, err
}
