package freshettest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// This needs no build, so a change that loses a site is told by the ordinary tests.
func TestEachMutantHasItsSite(t *testing.T) {
	plantMutants(t)
}

// plantIn plants the fault "f" in a module that has one file.
func plantIn(t *testing.T, name, source string, e edit) (root string, files map[string][]byte, err error) {
	t.Helper()
	root = t.TempDir()
	must(t, os.CopyFS(root, fstest.MapFS{name: {Data: []byte(source)}}))
	helpers := fstest.MapFS{"f.go": {Data: []byte("package mutant\nvar none = mask.Full(0)")}}
	files, err = plant(root, helpers, []mutant{{name: "f", edit: e}})
	return root, files, err
}

func withBody(body string) string {
	return "package p\nimport \"m/moved/mask\"\nfunc renamed() {\n" + body + "\n}\n"
}

func TestAFaultFollowsItsMarker(t *testing.T) {
	const stmt, on = "if a+1 < b { b++ }", `mutant == "f"`
	for want, e := range map[string]edit{
		"if ON { x() }; if a+1 < b { b++ }":          before("x()"),
		"if a+1 < b { b++ }; if ON { x() }":          after("x()"),
		"if ON { x() } else { if a+1 < b { b++ } }":  instead("x()"),
		"if mutantChoice(ON, true, a+1 < b) { b++ }": force(true),
		"if mutantChoice(ON, a, a+1) < b { b++ }":    swap("a + 1", "a"),
	} {
		root, files, err := plantIn(t, "any/where.go", withBody(stmt+"\n//mutant:f\n// Why.\n"+stmt), e)
		must(t, err)
		want = withBody(stmt + "\n//mutant:f\n// Why.\n" + strings.ReplaceAll(want, "ON", on))
		if got := string(files[filepath.Join(root, "any", "where.go")]); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
		if got := string(files[filepath.Join(root, "any", "mutant-f.go")]); !strings.HasPrefix(got, "package p\nimport \"m/moved/mask\"\n") {
			t.Errorf("the helper has not joined the package:\n%s", got)
		}
	}
}

func TestALostSiteIsAnError(t *testing.T) {
	for _, c := range []struct {
		body string
		edit edit
		want string
	}{
		{"a++", skip(), "f has lost its site"},
		{"//mutant:f\n\na++", skip(), "no statement begins below"},
		{"//mutant:f\na++\n//mutant:f\nb++", skip(), "too"},
		{"//mutant:f\na++\n//mutant:g\nb++", skip(), "p.go:7:1: there is no mutant g"},
		{"//mutant:f\na++", force(true), "not an if"},
		{"//mutant:f\na++", swap("b", "c"), "has b 0 times"},
		{"//mutant:f\na = a + 1", swap("a", "c"), "has a 2 times"},
	} {
		if _, _, err := plantIn(t, "p.go", withBody(c.body), c.edit); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.body, err, c.want)
		}
	}
}
