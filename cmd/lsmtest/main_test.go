package main

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

const manualPath = "../../docs/lsmtest-protocol.md"

// An outcome is what one command line came to.
type outcome struct {
	status         int
	stdout, stderr string
}

// execute runs the words of line, and then -- and the adapter if there is one.
func execute(ctx context.Context, line []string, adapter []string) outcome {
	if adapter != nil {
		line = slices.Concat(line, []string{"--"}, adapter)
	}
	var stdout, stderr strings.Builder
	status := run(ctx, line, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// want requires the status, and each text in one of the outputs.
func (o outcome) want(t *testing.T, status int, texts ...string) {
	t.Helper()
	all := o.stdout + o.stderr
	if o.status != status {
		t.Fatalf("exit status %d, want %d:\n%s", o.status, status, all[max(0, len(all)-4000):])
	}
	for _, text := range texts {
		if !strings.Contains(all, text) {
			t.Errorf("the output lacks %q:\n%s", text, all[max(0, len(all)-4000):])
		}
	}
}

func words(line string, more ...string) []string { return append(strings.Fields(line), more...) }

func scriptFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "script.lsm")
	check(os.WriteFile(path, []byte(text), 0o666))
	return path
}

func namesIn(text, pattern string) []string {
	names := map[string]bool{}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		names[match[1]] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func TestHistoriesAndConcurrentCalls(t *testing.T) {
	t.Parallel()
	// A search would bring the long histories that measure recall.
	line := words("run --histories 12 --sweeps 0 --no-scenarios --skip search --require concurrent")
	execute(t.Context(), line, adapterWith("-engine=freshet")).want(t, 0, "12 histories")
}

func TestEveryCallIsMadeAndDocumented(t *testing.T) {
	t.Parallel()
	got := execute(t.Context(), words("replay --trace testdata/every-call.lsm"), adapterWith("-engine=freshet"))
	got.want(t, 0, `"kind":"conflict"`)
	made := namesIn(got.stderr, `(?m)^> {"id":\d+,"call":"(\w+)"`)
	_, calls, _ := strings.Cut(string(must(os.ReadFile(manualPath))), "\n## Calls\n")
	calls, _, _ = strings.Cut(calls, "\n## ")
	if documented := namesIn(calls, "(?m)^\\| `(\\w+)` \\|"); !slices.Equal(made, documented) {
		t.Errorf("the calls made are\n%v\nbut the manual has\n%v", made, documented)
	}
}

func TestTheManualHasEveryFlagAndCapability(t *testing.T) {
	manual := string(must(os.ReadFile(manualPath)))
	names := []string{string(must(os.ReadFile("../../examples/adapters/minimal.py")))}
	for _, c := range lsmtest.KnownCapabilities() {
		names = append(names, "`"+string(c)+"`")
	}
	for _, cmd := range rootCommand(nil, nil).Commands() {
		names = append(names, cmd.CommandPath())
		names = append(names, namesIn(cmd.Flags().FlagUsages(), `(--[a-z-]+)`)...)
	}
	for _, name := range names {
		if !strings.Contains(manual, name) {
			t.Errorf("the manual lacks %s", name)
		}
	}
}

func TestLeastAdapterGetsOnlyTheBaseCalls(t *testing.T) {
	t.Parallel()
	got := execute(t.Context(), words("run --histories 10 --trace --progress"), adapterWith())
	got.want(t, 0, "ran: []", "\n10 histories, ", `\u0000`)
	if made := namesIn(got.stderr, `"call":"(\w+)"`); !slices.Equal(made, words("close get hello open scan write")) {
		t.Errorf("it got the calls %v", made)
	}
	for _, dir := range namesIn(got.stderr, `"dir":"([^"]+)"`) {
		if _, err := os.Stat(filepath.Dir(dir)); !os.IsNotExist(err) {
			t.Fatalf("the folder around %s is left: %v", dir, err)
		}
	}
	path := scriptFile(t, "lsmtest 1\ntable t (id int64) key (id)\nflush")
	execute(t.Context(), words("replay", path), adapterWith()).want(t, 1, "needs the capabilities [flush]")
	execute(t.Context(), words("run --require flush"), adapterWith()).want(t, 1, "lacks the required capabilities [flush]")
}

func TestFlagsReachTheKit(t *testing.T) {
	t.Parallel()
	tables := scriptFile(t, "lsmtest 1\ntable orders (sku string, qty int64) key (sku)")
	noNUL := adapterWith("-on", `"hello"`, "-say", `{"id":ID,"result":{"protocol":1,"no_nul":true}}`+"\n")
	for _, c := range []struct {
		line        []string
		adapter     []string
		has, hasNot string
	}{
		{words("--histories 0"), adapterWith(), "0 histories of 0 steps", "each)"},
		{words("--histories 10 --no-nul"), adapterWith(), `"call":"scan"`, `\u0000`},
		{words("--histories 10"), noNUL, `"call":"scan"`, `\u0000`},
		{words("--histories 5 --no-scenarios --tables", tables), adapterWith(), `"table":"orders"`, `"table":"t"`},
		{words("--histories 3 --skip search"), adapterWith("-offers=search"), `"call":"scan"`, `"call":"search"`},
		{words("--histories 0 --skip-scenario composite-keys"), adapterWith(), `"key":["id"]`, `"key":["a","b"]`},
	} {
		got := execute(t.Context(), slices.Concat(words("run --trace"), c.line), c.adapter)
		if got.want(t, 0, c.has); strings.Contains(got.stdout+got.stderr, c.hasNot) {
			t.Errorf("with %v the output has %s", c.line, c.hasNot)
		}
	}
}

func TestFailureIsShrunkSavedAndReplayed(t *testing.T) {
	t.Parallel()
	saved, forgetful := filepath.Join(t.TempDir(), "failure.lsm"), adapterWith("-engine=forgetful")
	got := execute(t.Context(), words("run --save", saved), forgetful)
	got.want(t, 1, "rule live-rows is broken")
	text := string(must(os.ReadFile(saved)))
	if script := must(lsmtest.Parse(text)); script.Len() > 2 || !strings.Contains(got.stderr, text) {
		t.Errorf("saved\n%s\nand printed\n%s", text, got.stderr)
	}
	execute(t.Context(), words("replay", saved), forgetful).want(t, 1, "failure.lsm: rule live-rows is broken")
	execute(t.Context(), words("replay", saved, saved), adapterWith()).want(t, 0, "failure.lsm: passed\n"+saved+": passed\n")
}

func TestReplaySweepsAndTellsOfWeakenedChecks(t *testing.T) {
	t.Parallel()
	path := scriptFile(t, "lsmtest 1\ntable t (id int64, vec vector 2) key (id) index vector vec\nput t {id=1 vec=[0 0]}\nsearch t vec [0 0] top 1 graph")
	execute(t.Context(), words("replay", path), adapterWith("-offers=search")).want(t, 0, "weakened", "graph")
	got := execute(t.Context(), words("replay --sweep", path), adapterWith("-engine=freshet"))
	if got.want(t, 0); !regexp.MustCompile(`passed at [1-9]\d* crash points`).MatchString(got.stdout) {
		t.Errorf("got %s", got.stdout)
	}
}

func TestCommandLines(t *testing.T) {
	bad := scriptFile(t, "lsmtest 1\nnonsense")
	for _, c := range []struct {
		line   []string
		status int
		text   string
	}{
		{words("--help"), 0, "replay"},
		{words("list"), 0, "  fewer-than-k\n"},
		{words(""), 2, "name a command"},
		{words("rnu"), 2, `unknown command "rnu"`},
		{words("run"), 2, "after --"},
		{words("run adapter"), 2, "after --"},
		{words("run --"), 2, "after --"},
		{words("run x -- adapter"), 2, `"x" is one argument too many`},
		{words("run --fast -- adapter"), 2, "unknown flag: --fast"},
		{words("run --histories -1 -- adapter"), 2, "give 0 for none"},
		{words("run --steps 0 -- adapter"), 2, "--steps"},
		{words("run --timeout 0s -- adapter"), 2, "--timeout"},
		{words("run --skip flsuh -- adapter"), 2, `no capability is called "flsuh"`},
		{words("run --require flsuh -- adapter"), 2, `no capability is called "flsuh"`},
		{words("run --skip-scenario x -- adapter"), 2, `no scenario is called "x"`},
		{words("run --save absent/x.lsm -- adapter"), 2, "there is no folder absent"},
		{words("replay -- adapter"), 2, "FILE is missing"},
		{words("replay absent.lsm -- adapter"), 1, "absent.lsm"},
		{words("replay", bad, "--", "adapter"), 1, "script.lsm: script line 2"},
		{words("run -- ./absent"), 1, "starting the adapter"},
	} {
		t.Run(c.text, func(t *testing.T) { execute(t.Context(), c.line, nil).want(t, c.status, c.text) })
	}
}
