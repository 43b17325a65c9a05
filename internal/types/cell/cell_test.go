package cell

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzJSONString compares the reading and writing of strings with encoding/json's.
func FuzzJSONString(f *testing.F) {
	f.Add(`a\n\"\u00e9\ud83d\ude00\/ é` + "\u202e\u009b")
	f.Fuzz(func(t *testing.T, body string) {
		quoted := []byte(`"` + body + `"`)
		got, end, err := scanString(quoted, 0)
		var want, back string
		if json.Unmarshal(quoted, &want) != nil || strings.ContainsRune(want, utf8.RuneError) {
			return
		}
		if err != nil || end != len(quoted) || string(got) != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
		written := AppendQuoted(nil, got)
		if err := json.Unmarshal(written, &back); err != nil || back != want || strings.ContainsFunc(string(written), drivesTerminal) {
			t.Fatalf("%q is written as %q", want, written)
		}
	})
}
