package freshettest_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

var runMutants = flag.Bool("mutants", false, "build Freshet with faults put in, and require that the kit finds each")

// A mutant is Freshet with one fault. One build has them all, and each is switched
// on by the environment.
type mutant struct {
	name string
	opts freshettest.Options
	// The one occurrence of old in file becomes new, in which OLD stands for old and
	// ON for whether this mutant is switched on. The file also gets decls.
	file, old, new, decls string
}

var mutants = []mutant{
	{
		name:  "older-sources-not-blocked",
		file:  "internal/snapshot/live.go",
		old:   "func (v View) Blocked(source int) []uint32 {",
		new:   "OLD; if ON { return nil }",
		decls: "var fullMask = mask.Full // for the files that lack the import",
	}, {
		name: "filter-before-dedup",
		file: "internal/snapshot/read.go",
		old:  "return sources, opts, err",
		new:  "if ON && err == nil { sources, err = v.newestThatPass(ctx, sources, opts.Filter) }; OLD",
		decls: `
// newestThatPass shows, of each key that is not deleted, the newest row that passes f.
func (v View) newestThatPass(ctx context.Context, sources []scan.Source, f *scan.Filter) ([]scan.Source, error) {
	sources, seen := slices.Clone(sources), map[string]bool{}
	for i, s := range slices.Backward(sources) {
		n := s.(*Source).Rows()
		passed, err := scan.Eligible(ctx, masked{s, fullMask(n)}, f)
		if err != nil {
			return nil, err
		}
		var hidden []uint32
		for _, pos := range slices.Backward(passed.AppendLive(nil, 0, n)) {
			parts, err := v.Gather(ctx, v.Def.Key, []scan.Ref{{Source: i, Position: pos}})
			if err != nil {
				return nil, err
			}
			var key []byte
			for _, part := range parts {
				key = column.AppendOrdered(key, part.Data(), 0)
			}
			newest, err := v.Find(ctx, key)
			if err != nil {
				return nil, err
			}
			if seen[string(key)] || !newest.IsRow() {
				hidden = append(hidden, pos)
			}
			seen[string(key)] = true
		}
		sources[i] = masked{s, passed.Derive(n, hidden)}
	}
	return sources, nil
}`,
	}, {
		name: "hash-as-identity",
		opts: freshettest.Options{WeakHash: true},
		file: "internal/genfile/keys.go",
		old:  "return bytes.Equal(stored, key), nil",
		new:  "if ON { return true, nil }; OLD",
	}, {
		name: "first-duplicate-wins",
		file: "memtable/memtable.go",
		old:  "t.replaced = append(t.replaced, t.refs[earlier].Index())",
		new:  "if ON && int(earlier) >= first { earlier = int32(first + i) }; OLD",
	}, {
		name: "delete-dropped",
		file: "internal/snapshot/live.go",
		old:  "log.Earlier[write] < 0",
		new:  "OLD && !(ON && log.Refs[write].IsDelete())",
	}, {
		name:  "acknowledged-before-sync",
		file:  "wal/segmentwriter.go",
		old:   "if err := w.file.Sync(); err != nil {",
		new:   "if err := syncUnless(ON, w.file); err != nil {",
		decls: "func syncUnless(skip bool, f vfs.File) error { if skip { return nil }; return f.Sync() }",
	}, {
		name: "segment-name-not-synced",
		file: "wal/segmentwriter.go",
		old:  "return w.st.FS().SyncDir(",
		new:  "if ON { return nil }; OLD",
	}, {
		name: "compaction-carries-nothing-over",
		file: "internal/compact/merge.go",
		old:  "g.Dead() == inputs[i].Dead()",
		new:  "OLD || ON",
	}, {
		name: "flush-forgets-offsets",
		file: "internal/engine/flush.go",
		old:  "f.progress.Offsets",
		new:  "OLD; if ON { ed.Offsets = nil }",
	}, {
		name: "collection-ignores-tags",
		opts: freshettest.Options{NoRetention: true},
		file: "internal/gc/gc.go",
		old:  "names = append(names, pin.Object)",
		new:  "if ON && pin.Kind == manifest.Tag { continue }; OLD",
	}, {
		name: "fixed-over-fetch",
		file: "internal/snapshot/search.go",
		old:  "vecsearch.Search(",
		new:  "searchOrOverFetch(ON, ",
		decls: `
type everyRow struct{ scan.Source }

func (s everyRow) Live(context.Context) (*scan.Mask, error) { return fullMask(s.Bounds()[len(s.Bounds())-1]), nil }

func searchOrOverFetch(on bool, ctx context.Context, parts []vecsearch.Part, q vecsearch.Query, vectors [][]float32) ([][]vecsearch.Hit, vecsearch.Usage, error) {
	if !on {
		return vecsearch.Search(ctx, parts, q, vectors)
	}
	k, all := q.K, []vecsearch.Part{}
	for _, p := range parts {
		all = append(all, vecsearch.Part{Source: everyRow{p.Source}, Index: p.Index})
	}
	q.K *= 3
	hits, usage, err := vecsearch.Search(ctx, all, q, vectors)
	for i, found := range hits {
		hits[i] = nil
		for _, hit := range found {
			if live, err := parts[hit.Source].Source.Live(ctx); err == nil && live.Has(hit.Position) && len(hits[i]) < k {
				hits[i] = append(hits[i], hit)
			}
		}
	}
	return hits, usage, err
}`,
	},
}

const (
	mutantVar = "FRESHET_MUTANT"
	scriptVar = "FRESHET_MUTANT_SCRIPT"
	maxSteps  = 6
)

func TestMutants(t *testing.T) {
	if !*runMutants {
		t.Skip("run by .ci/mutants")
	}
	binary := buildMutants(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			saved := filepath.Join(t.TempDir(), "failure.lsm")
			cmd := exec.CommandContext(t.Context(), binary, "-test.run=^TestAsMutant$", "-test.v")
			cmd.Env = append(os.Environ(), mutantVar+"="+m.name, scriptVar+"="+saved)
			out, err := cmd.CombinedOutput()
			t.Logf("%s", out)
			must(t, err)
			text, err := os.ReadFile(saved)
			must(t, err)
			script, err := lsmtest.Parse(string(text))
			must(t, err)
			if script.Len() > maxSteps {
				t.Errorf("the script has %d steps, want at most %d", script.Len(), maxSteps)
			}
			if err := lsmtest.Play(t.Context(), freshettest.Factory(m.opts), script); err != nil {
				t.Errorf("the script fails without the fault too: %v", err)
			}
		})
	}
}

// TestAsMutant runs in the faulty build, and saves the script that shows the fault.
func TestAsMutant(t *testing.T) {
	at := slices.IndexFunc(mutants, func(m mutant) bool { return m.name == os.Getenv(mutantVar) })
	if at < 0 {
		t.Skip("run by TestMutants")
	}
	_, err := lsmtest.Check(t.Context(), freshettest.Factory(mutants[at].opts), lsmtest.Config{})
	f, ok := errors.AsType[*lsmtest.Failure](err)
	if !ok {
		t.Fatalf("got %v, want a failure", err)
	}
	t.Log(err)
	must(t, os.WriteFile(os.Getenv(scriptVar), []byte(f.Script.String()), 0o600))
}

// buildMutants returns a test binary of this package, with the faults in an overlay.
func buildMutants(t *testing.T) string {
	root, err := filepath.Abs("../..")
	must(t, err)
	sources := map[string]string{}
	for _, m := range mutants {
		text, ok := sources[m.file]
		if !ok {
			data, err := os.ReadFile(filepath.Join(root, m.file))
			must(t, err)
			text = string(data)
		}
		if n := strings.Count(text, m.old); n != 1 {
			t.Fatalf("%s: %s has %q %d times, want once; move the mutation to where that code is now", m.name, m.file, m.old, n)
		}
		faulty := strings.NewReplacer("OLD", m.old, "ON", fmt.Sprintf("(mutant == %q)", m.name)).Replace(m.new)
		sources[m.file] = strings.Replace(text, m.old, faulty, 1) + m.decls + "\n"
		dir := path.Dir(m.file)
		sources[dir+"/mutant.go"] = fmt.Sprintf("package %s\nimport \"os\"\nvar mutant = os.Getenv(%q)\n", path.Base(dir), mutantVar)
	}
	dir, replace := t.TempDir(), map[string]string{}
	for name, text := range sources {
		copied := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		replace[filepath.Join(root, name)] = copied
		must(t, os.WriteFile(copied, []byte(text), 0o600))
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "mutants.exe")
	data, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	must(t, os.WriteFile(overlay, data, 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}
