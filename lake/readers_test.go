package lake_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/testing/s3test"
	"github.com/freshet-db/freshet/lake"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
	"github.com/freshet-db/freshet/store/s3store"
)

// A reading is one check for testdata/check_mirror.py.
type reading struct {
	Path    string   `json:"path"`
	Version *int64   `json:"version"` // nil for the latest
	Content []string `json:"content"`
	Filters bool     `json:"filters"`
	PyArrow bool     `json:"pyarrow"`
}

// readInPython has other people's readers check some mirrors. .ci/lake sets it up.
func readInPython(t *testing.T, readings func() []reading) {
	python := os.Getenv("FRESHET_LAKE_PYTHON")
	if python == "" {
		t.Skip("FRESHET_LAKE_PYTHON is not set")
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), python, "testdata/check_mirror.py")
	cmd.Stdin = bytes.NewReader(must(json.Marshal(readings())))
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
}

func TestPythonReadsRounds(t *testing.T) {
	for name, rewrites := range map[string]func(round int) bool{
		"deletion vectors": func(int) bool { return false },
		"rewrite":          func(int) bool { return true },
		"both in turn":     func(round int) bool { return round/6%2 == 0 },
	} {
		t.Run(name, func(t *testing.T) {
			readInPython(t, func() (readings []reading) {
				s, dir := newSource(t, uint64(len(name)), everyKind...), t.TempDir()
				dst := store.NewLocal(dir)
				vectors := false // once in the protocol, they stay, and to_pyarrow_table refuses it
				for round := range 36 {
					vectors = vectors || !rewrites(round)
					version := s.publish(dst, lake.PublishOptions{Rewrite: rewrites(round)}).Version
					readings = append(readings, reading{dir, &version, s.rows(), round == 29, !vectors})
					s.churn()
				}

				// The last reading is of a copy without the commits that a checkpoint covers.
				last := readings[len(readings)-1]
				last.Path, last.Version, last.Filters = t.TempDir(), nil, false
				check(os.CopyFS(last.Path, os.DirFS(dir)))
				if logOf(dst).Checkpoint < 20 {
					t.Fatalf("the newest checkpoint is %d", logOf(dst).Checkpoint)
				}
				for version := range logOf(dst).Checkpoint {
					check(os.Remove(filepath.Join(last.Path, delta.CommitName(version))))
				}
				return append(readings, last)
			})
		})
	}
}

func TestPythonReadsATrimmedLog(t *testing.T) {
	readInPython(t, func() []reading {
		s, dir := newSource(t, 1, intKind), t.TempDir()
		dst := store.NewLocal(dir)
		s.publishUntil(dst, 0, rewrite)
		setProperties(t, dst, "delta.logRetentionDuration", "interval 0 seconds")
		if s.publishUntil(dst, 22, rewrite); namesIn(dst, delta.CommitName(19)) != nil {
			t.Error("the log is whole")
		}
		return []reading{{Path: dir, Content: s.rows(), PyArrow: true}}
	})
}

// With two rows to a file, nearly every value is a bound in some file's statistics.
func TestPythonFiltersAtBounds(t *testing.T) {
	readInPython(t, func() []reading {
		s, dir := newSource(t, 1, everyKind[:28]...), t.TempDir()
		s.alter(freshet.RenameColumn("c0", "größe.`x`"))
		s.values["größe.`x`"] = intKind.values
		for i := range 24 {
			s.upsert(2*i, 2*i+2)
			s.publish(store.NewLocal(dir), rewrite)
		}
		return []reading{{Path: dir, Content: s.rows(), Filters: true, PyArrow: true}}
	})
}

func TestRealS3PublishAndSearch(t *testing.T) {
	ctx, url := t.Context(), s3test.Real(t)
	dst, indexes := must(s3store.New(ctx, url+"/mirror")), must(s3store.New(ctx, url+"/index"))
	s := newSource(t, 1, kindOf(vectorKind.dt, "[1, 2]", "[3, 4]", "[5, 6]"))
	for i := range 12 {
		s.upsert(20*i, 20*i+30)
		if i%4 == 0 {
			s.flush()
		}
		s.publish(dst, plain)
	}
	s.write(`[{"id": 5, "c0": [90, 90]}, {"id": 6, "c0": [80, 80]}]`)
	if s.publish(dst, plain); logOf(dst).Checkpoint != 10 {
		t.Errorf("the checkpoint is %d", logOf(dst).Checkpoint)
	}

	index := must(open(t, dst).BuildIndex(ctx, indexes, lake.IndexSpec{Column: "c0"}))
	defer index.Close()
	for _, want := range []string{"[5]", "[6]"} {
		hits := must(index.Search(ctx, []float32{99, 99}, lake.Nearest{K: 1, Columns: []string{"id"}}))
		if got := hits.Column(0).String(); got != want {
			t.Errorf("the nearest is %s, want %s", got, want)
		}
		s.delete(5, 6)
		s.publish(dst, plain)
	}
}
