package lsmtest_test

import (
	"os"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
)

const (
	header  = "lsmtest 1\ntable t (id int64, v int64) key (id)\n"
	header2 = "lsmtest 2\ntable t (id int64, v int64) key (id)\n"
)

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
		"lsmtest 3":                           "version 3 is newer",
		"lsmtest 1\ntable t (a list) key (a)": "is a float, list or vector",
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

		"lsmtest 1\ntable t (a bool) key (a)":          `bool needs a script that starts with "lsmtest 2"`,
		header + "put t {id=1.5}":                      "a float needs a script",
		header + "wait 1h":                             `"wait" needs a script`,
		header + "scan t select (v)":                   `"select" needs a script`,
		"lsmtest 2\ntable t (a float64) key (a)":       "is a float, list or vector",
		"lsmtest 2\ntable t (a decimal(2, 3)) key (a)": "a scale from 0",
		header2 + `put t {v=date("2023-02-29")}`:       "expected a valid date",
		header2 + `put t {v=decimal("1e999999999")}`:   "expected a valid decimal",
		header2 + "put t for 1..2 {id=i%0}":            "expected an integer",
		header2 + "put t {v=[-inf]}":                   "expected a number",
		header + "sort t by (v)":                       `"sort" needs a script`,
		header2 + "page p t by (v)":                    `expected "limit"`,
		header2 + "aggregate t (median(v))":            "expected one of",
		header2 + "wait 0s":                            "expected a duration",
		header2 + "for 1..999999 flush":                "steps with its loops unrolled",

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

func TestScriptIsPrintedInTheOldestVersion(t *testing.T) {
	const vectors = "table t (id int64, vec vector 2) key (id)\n"
	for text, want := range map[string]string{
		header2 + "put t for 1..9 {id=i}\n":   header + "put t for 1..9 {id=i}\n",
		header2 + "put t for 1..9 {id=i+1}\n": header2 + "put t for 1..9 {id=i+1}\n",
		// In version 1 this is two coordinates, and in version 2 it is one.
		"lsmtest 1\n" + vectors + "put t for 1..1 {id=i vec=[i-5]}":   "lsmtest 1\n" + vectors + "put t {id=1 vec=[1 -5]}\n",
		"lsmtest 2\n" + vectors + "put t for 1..1 {id=i vec=[i-5 0]}": "lsmtest 2\n" + vectors + "put t for 1..1 {id=i vec=[i-5 0]}\n",
	} {
		if got := parse(t, text).String(); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func TestGenerateIsRepeatable(t *testing.T) {
	for seed := range uint64(30) {
		a, b := lsmtest.Generate(seed, lsmtest.KnownCapabilities()...), lsmtest.Generate(seed, lsmtest.KnownCapabilities()...)
		if a.String() != b.String() {
			t.Fatalf("seed %d gave\n%v\nand\n%v", seed, a, b)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"testdata/version-1.lsm", "testdata/version-2.lsm"} {
		text, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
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
