package engine

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/record"
)

func TestAdvance(t *testing.T) {
	stored := map[string]int64{"a": 10, "b": 20}
	move := func(source string, from, to int64) Advance { return Advance{Source: source, From: from, To: to} }
	reset := Advance{Source: "a", Reset: true}
	for _, c := range []struct {
		name     string
		advances []Advance
		want     string // the offsets afterwards, or those in the error
	}{
		{"none", nil, "map[a:10 b:20]"},
		{"next", []Advance{move("a", 10, 12)}, "map[a:12 b:20]"},
		{"a new source starts anywhere", []Advance{move("c", 5, 7)}, "map[a:10 b:20 c:7]"},
		{"twice in one batch", []Advance{move("a", 10, 11), move("a", 11, 13)}, "map[a:13 b:20]"},
		{"repeated", []Advance{move("a", 8, 10)}, "duplicate"},
		{"idle", []Advance{move("a", 10, 10)}, "duplicate"},
		{"idle beside new", []Advance{move("a", 10, 10), move("b", 20, 21)}, "map[a:10 b:21]"},
		{"repeated beside new", []Advance{move("a", 8, 10), move("b", 20, 21)}, "conflict map[a:10 b:20]"},
		{"gap", []Advance{move("a", 11, 12), move("c", 0, 1)}, "conflict map[a:10]"},
		{"overlap", []Advance{move("a", 9, 11)}, "conflict map[a:10]"},
		{"reset", []Advance{reset}, "map[b:20]"},
		{"reset and rewound", []Advance{reset, move("a", 0, 1)}, "map[a:1 b:20]"},
	} {
		offsets, duplicate, err := advance(stored, c.advances)
		after := maps.Clone(stored)
		(&record.Batch{Offsets: offsets}).MoveOffsets(after)
		got := fmt.Sprint(after)
		if conflict, ok := errors.AsType[*OffsetError](err); ok && errors.Is(err, errs.ErrConflict) && offsets == nil {
			got = fmt.Sprint("conflict ", conflict.Stored)
		} else if duplicate && offsets == nil {
			got = "duplicate"
		}
		if got != c.want {
			t.Errorf("%s: got %s and the error %v, want %s", c.name, got, err, c.want)
		}
	}
}
