package cell

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/float16"
)

func TestEveryHalfConvertsBack(t *testing.T) {
	for bits := range 1 << 16 {
		half := float16.FromBits(uint16(bits))
		if f := fromHalf(half); !math.IsNaN(f) && toHalf(f) != half {
			t.Fatalf("%#x is %v, which becomes %#x", bits, f, toHalf(f).Uint16())
		}
	}
	for f, want := range map[float64]float64{0.3: 0.300048828125, 2047.9: 2048, -6e-8: -0x1p-24, 65520: math.Inf(1)} {
		if got := fromHalf(toHalf(f)); got != want {
			t.Errorf("%v becomes %v, want %v", f, got, want)
		}
	}
}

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
