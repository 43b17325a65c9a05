package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet/internal/testing/s3test"
)

// TestMain puts this binary on the PATH under the name of each program that tests start.
func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"freshet": main, "endless-writer": endlessWriter})
}

// TestScripts runs testdata/script. Beside testscript's own commands, a script has
//
//	exits N ARGS...   run freshet, and expect the exit status N
//	damage GLOB       flip the middle byte of the one file that matches
//	format1 DIR       copy a database of the first format
//
// and the folder $SAMPLES and the bucket $BUCKET.
func TestScripts(t *testing.T) {
	samples, err := filepath.Abs("../../examples/data")
	if err != nil {
		t.Fatal(err)
	}
	old, err := filepath.Abs("../../testdata/format1/disk")
	if err != nil {
		t.Fatal(err)
	}
	format1 := func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.CopyFS(ts.MkAbs(args[0]), os.DirFS(old)))
	}
	vars := []string{"SAMPLES=" + samples, "BUCKET=" + serveS3(t).URL}
	vars = append(vars, slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, "AWS_") })...)
	testscript.Run(t, testscript.Params{
		Dir:   "testdata/script",
		Setup: func(env *testscript.Env) error { env.Vars = append(env.Vars, vars...); return nil },
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "damage": damage, "format1": format1},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec("freshet", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d", status)
	}
}

func damage(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(ts.MkAbs(args[0]))
	if ts.Check(err); len(paths) != 1 {
		ts.Fatalf("it matches %q", paths)
	}
	data := []byte(ts.ReadFile(paths[0]))
	data[len(data)/2] ^= 0xff
	ts.Check(os.Remove(paths[0]))
	ts.Check(os.WriteFile(paths[0], data, 0o600))
}

// serveS3 serves a bucket that the access key "reader" may not write to.
func serveS3(t *testing.T) *s3test.Server {
	return s3test.Start(t, func(s3 http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet && r.Method != http.MethodHead && strings.Contains(r.Header.Get("Authorization"), "=reader/") {
				http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			} else {
				s3.ServeHTTP(w, r)
			}
		})
	})
}

// tryCommand runs a command line in this process.
func tryCommand(t testing.TB, stdin io.Reader, args ...string) (stdout, stderr string, status int) {
	var out, errOut bytes.Buffer
	status = run(t.Context(), args, stdin, &out, &errOut)
	return out.String(), errOut.String(), status
}

// mustRun returns the output of a command line that must succeed.
func mustRun(t testing.TB, args ...string) string {
	t.Helper()
	stdout, stderr, status := tryCommand(t, strings.NewReader(""), args...)
	if status != 0 {
		t.Fatalf("freshet %s: exit status %d: %s", strings.Join(args, " "), status, stderr)
	}
	return stdout
}

// decodeLines reads JSON Lines.
func decodeLines[T any](t testing.TB, text string) (rows []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var row T
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		rows = append(rows, row)
	}
	return rows
}

func infoOf(t testing.TB, db string) databaseInfo {
	t.Helper()
	return decodeLines[databaseInfo](t, mustRun(t, "info", db, "--format", "jsonl"))[0]
}

func TestEveryCommandHasAnExample(t *testing.T) {
	a := &app{stderr: &console{}}
	eachCommand(a.root(), func(cmd *cobra.Command) {
		help := mustRun(t, append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		if _, examples, _ := strings.Cut(help, "Examples:"); cmd.Example == "" || !strings.Contains(examples, cmd.CommandPath()) {
			t.Errorf("%s --help has no example of it", cmd.CommandPath())
		}
	})
}
