package process

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLinesAreJoinedAndBounded(t *testing.T) {
	var got []string
	l := lines{limit: 4, each: func(line []byte, whole bool) { got = append(got, fmt.Sprintf("%q %v", line, whole)) }}
	for _, piece := range []string{"a", "b\nc\n", "ddd", "dd", "e"} {
		fmt.Fprint(&l, piece)
	}
	if want := []string{`"ab\n" true`, `"c\n" true`, `"ddddd" false`}; !slices.Equal(got, want) || l.unfinished.Load() != 1 {
		t.Errorf("got %v with %d bytes left, want %v and 1", got, l.unfinished.Load(), want)
	}
}

func TestTailIsBounded(t *testing.T) {
	var end tail
	fmt.Fprint(&end, strings.Repeat("x", 3*tailBytes), "\r\nlast")
	if got := end.lines(); len(got) != 2 || len(got[0]) > tailBytes || got[1] != "last" {
		t.Errorf("got %.20q", got)
	}
}
