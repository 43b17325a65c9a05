package lsmtest_test

import (
	"os"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

const header = "lsmtest 1\ntable t (id int64, v int64) key (id)\n"

func parse(t *testing.T, text string) lsmtest.Script {
	t.Helper()
	s, err := lsmtest.Parse(text)
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return s
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "defines no table",
		"table t (id int64) key (id)":         `line 1: expected "lsmtest"`,
		"lsmtest 2":                           "version 2 is newer",
		"lsmtest 1\ntable t (a list) key (a)": "not an int64 or string",
		header + "flsh":                       `line 3: expected a step, found "flsh"`,
		header + "flush now":                  "expected the end of the line",
		header + "put t {id=1":                `expected "}" at the end of the line`,
		header + "put t {id=1 id=2}":          "names column id twice",
		header + "put t {id=i}":               "expected an integer",
		header + "put t {v=[inf]}":            "expected a number",
		header + "put t for 2..1 {id=i}":      "is empty",
		header + "scan t limit 0":             "not between 1 and",
		header + "crash at 1 during scan t":   "cannot be injected",
		header + "flush => none":              "no answer",

		header + `for 1..9223372036854775807 reset "` + strings.Repeat("x", 9999) + `"`: "loops unrolled",
		header + "scan t where " + strings.Repeat("not ", 100):                          "nested more than",
		header + "scan t where " + strings.Repeat("(", 100):                             "nested more than",
	} {
		if _, err := lsmtest.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.99q: got %v, want %q", text, err, want)
		}
	}
}

func TestParseAcceptsWindowsFiles(t *testing.T) {
	text := header + "flush\n"
	if got := parse(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")).String(); got != text {
		t.Errorf("got %q, want %q", got, text)
	}
}

func TestGenerateIsRepeatable(t *testing.T) {
	for seed := range uint64(30) {
		a, b := lsmtest.Generate(seed, lsmtest.AllCapabilities()...), lsmtest.Generate(seed, lsmtest.AllCapabilities()...)
		if a.String() != b.String() {
			t.Fatalf("seed %d gave\n%v\nand\n%v", seed, a, b)
		}
	}
}

func FuzzParse(f *testing.F) {
	text, err := os.ReadFile("testdata/version-1.lsm")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(text))
	for _, s := range lsmtest.Scenarios() {
		f.Add(s.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := lsmtest.Parse(text)
		if err != nil || s.Len() > 100 {
			return
		}
		if again := parse(t, s.String()); again.String() != s.String() {
			t.Fatalf("printing changed\n%v\nto\n%v", s, again)
		}
		if len(text) < 400 && !strings.Contains(text, "for") {
			if err := lsmtest.Play(t.Context(), referenceWith(""), s); err != nil && strings.Contains(err.Error(), "panic") {
				t.Fatal(err)
			}
		}
	})
}
