package freshettest_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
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
//
// To add one, put "//mutant:NAME" above a statement of the engine, and a line below.
// Declarations that the edit needs go in testdata/mutants/NAME.go, without imports.
type mutant struct {
	name string
	edit edit
	// in names the variants, or the checks below, in each of which the kit must find it. Without
	// any, all are tried until one does.
	in string
	// steps bounds the shrunk script, unless it is zero or the history is at true size.
	steps int
}

// trueSize is the default Options under the large histories alone, which come last in a
// check. There a fault behind a threshold is behind the one that users have.
const trueSize = "true-size"

// These are the check of TestTrueSize with blocks of a middling size, and the script of
// TestKit that meets each stored type.
const middling, ladders = "middling", "ladders"

var mutants = []mutant{
	{"older-sources-not-blocked", before("return nil"), "disk", 6},
	{"filter-before-dedup", before("if err == nil { sources, err = newestThatPass(ctx, v, sources, opts.Filter) }"), "disk", 6},
	{"hash-as-identity", before("return true, nil"), "objects", 6},
	{"first-duplicate-wins", before("if int(earlier) >= first { earlier = int32(first + i) }"), "disk", 6},
	{"delete-dropped", before("if t.refs[write].IsDelete() { continue }"), "disk", 6},
	{"acknowledged-before-sync", skip(), "disk", 6},
	{"segment-name-not-synced", before("return nil"), "disk", 6},
	{"compaction-carries-nothing-over", force(true), "disk", 6},
	{"flush-forgets-offsets", after("ed.Offsets = nil"), "disk", 6},
	{"collection-ignores-tags", before("if pin.Kind == manifest.Tag { continue }"), "objects", 6},
	{"fixed-over-fetch", swap("vecsearch.Search", "overFetch"), "disk", 6},
	{"key-index-wrong-from-third-block", instead("o.rows = o.keys.Len()"), "disk-tiny true-size", 6},
	{"feed-drops-last-delete-of-batch", swap("v.Live.Deletes", "gappy(v).Deletes"), "disk-tiny true-size", 6},
	{"code-scan-skips-stretch", before("from += stretch"), "true-size", 6},
	{"early-timestamps-taken-for-null", swap("a.IsNull(row)", "a.IsNull(row) || before1970(a, row)"), "disk true-size", 6},
	{"flush-stores-later-offsets", before("ed.Offsets = s.Offsets"), "disk", 6},
	{"drop-leaves-ordering-column", force(false), "disk", 6},
	{"widening-keeps-index", instead("_ = n"), "disk", 6},
	{"stored-index-forgets-strays", before("h.Strays = false"), "objects", 6},
	{"follower-drops-tail", before("tail = nil"), "objects-maintenance", 7},
	{"empty-write-takes-no-slot", before("return nil"), "objects", 6},
	{"last-word-of-mask-cut-short", instead("dst[len(dst)-1] >>= shift"), "true-size", 6},
	{"version-expires-early", after("floor = max(floor, m.Base+1)"), "disk", 0},
	{"cursor-outlives-a-delete", after("m.FirstDelete--"), "disk", 0},
	{"only-last-definition-known", swap("t.Earlier", "t.Earlier[max(len(t.Earlier)-1, 0):]"), "disk", 0},
	{"pattern-taken-for-prefix", swap("len(first) == 1", "true"), "disk", 6},
	{"range-ends-one-short", after("end--"), "disk", 6},
	{"follower-ignores-new-tail", before("return c.Lineage == other.Lineage && c.Log == other.Log"), "disk", 0},
	{"tag-from-stale-version", instead("if s.Base < next.Floor { return errOvertaken }"), "objects-maintenance", 6},
	{"takeover-skips-raced-slots", force(true), "objects", 0},
	{"cursor-behind-rows-only", after("lacksWrites = mark.Rows < p.Rows"), "disk", 6},
	{"feed-waits-for-nothing", before("wait = false"), "disk", 6},
	{"struct-fields-by-position", after("if dt.NumFields() == target.NumFields() { j = i }"), "disk", 6},
	{"prefix-ignores-open-low", swap("s[0].low.open", "false"), "disk", 6},
	{"eligible-last-carry", skip(), "middling", 6},
	{"half-hit-position", after("at = picks"), "disk-background", 6},
	{"unsigned-ranked-as-signed", skip(), "disk", 0},
	{"unsigned-padded-with-sign", before("signed = true"), "ladders", 0},
	{"deleted-counts-last-batch", before("s.Result.Deleted = 0"), "disk-tiny", 6},
	{"walk-ignores-nulls", skip(), "disk-tiny", 6},
	{"cursor-skips-ties", after("s.after = pastTies(s.order, s.after)"), "disk", 6},
	{"spilled-sort-ignores-cursor", swap("s.after", `""`), "disk-tiny", 6},
	{"last-worker-not-merged", before("workers--"), "disk-tiny", 0}, // the scheduler decides what that worker gets,
}

const (
	variantVar = "FRESHET_MUTANT_VARIANT"
	scriptVar  = "FRESHET_MUTANT_SCRIPT"
)

func TestMutants(t *testing.T) {
	if !*runMutants {
		t.Skip("run by .ci/mutants")
	}
	binary := buildMutants(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			for variant := range strings.FieldsSeq(m.in) {
				if !m.foundIn(t, binary, variant) {
					t.Errorf("the kit does not find it in %s", variant)
				}
			}
			if m.in != "" {
				return
			}
			for variant := range freshettest.Variants() {
				if m.foundIn(t, binary, variant) {
					return
				}
			}
			t.Error("the kit does not find it in any variant")
		})
	}
}

// foundIn runs the kit on one variant of the mutant. It requires that a failure's script
// is short, and shows this fault and no other.
func (m mutant) foundIn(t *testing.T, binary, variant string) bool {
	saved := filepath.Join(t.TempDir(), "failure.lsm")
	cmd := exec.CommandContext(t.Context(), binary, "-test.run=^TestAsMutant$", "-test.v")
	cmd.Env = append(os.Environ(), mutantVar+"="+m.name, variantVar+"="+variant, scriptVar+"="+saved)
	out, err := cmd.CombinedOutput()
	t.Logf("%s: %s", variant, out)
	must(t, err)
	text, err := os.ReadFile(saved)
	if errors.Is(err, os.ErrNotExist) {
		return false
	}
	must(t, err)
	script, err := lsmtest.Parse(string(text))
	must(t, err)
	if m.steps > 0 && variant != trueSize && script.Len() > m.steps {
		t.Errorf("the script has %d steps, want at most %d", script.Len(), m.steps)
	}
	factory, _ := checkOf(t, variant)
	if err := lsmtest.Play(t.Context(), factory, script); err != nil {
		t.Errorf("the script fails without the fault too: %v", err)
	}
	return true
}

// checkOf returns the check that a variant's name stands for.
func checkOf(t *testing.T, variant string) (lsmtest.Factory, lsmtest.Config) {
	if variant == trueSize { // each play takes about a second, so there is no shrinking
		return freshettest.Factory(freshettest.Options{}), lsmtest.Config{Histories: -1, Sweeps: -1, SkipScenarios: true, Shrinks: -1}
	}
	if variant == middling || variant == ladders {
		return freshettest.Factory(freshettest.Options{Middling: true, Float16: true}), middlingCheck()
	}
	o, ok := maps.Collect(freshettest.Variants())[variant]
	if !ok {
		t.Fatalf("there is no variant %q", variant)
	}
	return freshettest.Factory(o), lsmtest.Config{}
}

// TestAsMutant runs in the faulty build, and saves the script that shows the fault.
func TestAsMutant(t *testing.T) {
	if os.Getenv(mutantVar) == "" {
		t.Skip("run by TestMutants")
	}
	factory, cfg := checkOf(t, os.Getenv(variantVar))
	var err error
	if os.Getenv(variantVar) == ladders {
		for n := 0; n < freshettest.Ladders && err == nil; n++ {
			err = climb(t, factory, n)
		}
	} else {
		_, err = lsmtest.Check(t.Context(), factory, cfg)
	}
	f, ok := errors.AsType[*lsmtest.Failure](err)
	if !ok {
		must(t, err)
		return
	}
	t.Log(err)
	must(t, os.WriteFile(os.Getenv(scriptVar), []byte(f.Script.String()), 0o600))
}

// plantMutants returns the files of this module that the mutants change or add.
func plantMutants(t *testing.T) map[string][]byte {
	goMod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	must(t, err)
	files, err := plant(filepath.Dir(strings.TrimSpace(string(goMod))), os.DirFS("testdata/mutants"), mutants)
	must(t, err)
	return files
}

// buildMutants returns a test binary of this package, with the faults in an overlay.
func buildMutants(t *testing.T) string {
	files, dir, replace := plantMutants(t), t.TempDir(), map[string]string{}
	for i, name := range slices.Sorted(maps.Keys(files)) {
		replace[name] = filepath.Join(dir, fmt.Sprint(i, "-", filepath.Base(name)))
		must(t, os.WriteFile(replace[name], files[name], 0o600))
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "mutants.exe")
	data, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	must(t, os.WriteFile(overlay, data, 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary).CombinedOutput()
	if err != nil {
		t.Fatalf("a fault no longer fits the statement below its marker: %v\n%s", err, out)
	}
	return binary
}
