package freshettest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// Random histories seldom alter one column several times under a cursor, so this plays every
// short run of these alterations. A cursor is taken before each, and all are used at the end.
func TestCursorsAcrossEveryRunOfAlterations(t *testing.T) {
	t.Parallel()
	const length = 4
	alterations := []struct{ text, from, to string }{ // a column's name before and after; N is a new number
		{"add s int32", "", "s"}, {"add s int32 default 7", "", "s"}, {"default s N", "s", "s"},
		{"drop s", "s", ""}, {"drop v", "v", ""},
		{"rename s v", "s", "v"}, {"rename v s", "v", "s"}, {"rename s w", "s", "w"}, {"rename w s", "w", "s"},
	}
	var play func(steps, reads, columns string, n int)
	play = func(steps, reads, columns string, n int) {
		if n == length {
			script, err := lsmtest.Parse(steps + reads)
			must(t, err)
			must(t, lsmtest.Play(t.Context(), freshettest.Factory(freshettest.Options{}), script))
			return
		}
		read := fmt.Sprintf("changes c%d t\n", n)
		for _, a := range alterations {
			others, found := strings.Replace(columns, a.from, "", 1), strings.Contains(columns, a.from)
			if found && (a.to == "" || !strings.Contains(others, a.to)) {
				play(steps+read+"alter t "+strings.Replace(a.text, "N", fmt.Sprint(n), 1)+"\n", reads+read, others+a.to, n+1)
			}
		}
	}
	play("lsmtest 2\ntable t (id int64, v int32) key (id)\nput t {id=1 v=1}\n", "", "v", 0)
}
