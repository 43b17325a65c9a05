package freshettest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/lsmtest/freshettest"
)

// seeded returns the script of a file in testdata/seeded, under a seed.
func seeded(t *testing.T, name string, seed int) lsmtest.Script {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "seeded", name))
	must(t, err)
	script, err := lsmtest.Parse(strings.Replace(string(text), "lsmtest 2", fmt.Sprint("lsmtest 2 seed ", seed), 1))
	must(t, err)
	return script
}

func climb(t *testing.T, factory lsmtest.Factory, ladder int) error {
	return lsmtest.Play(t.Context(), factory, seeded(t, "ladder.lsm", 3*ladder+2))
}

// playSeeded plays the scripts whose worth lies in what the adapter makes of them. Random
// histories meet each of its choices too, but seldom all in one run. The n-th variant takes
// a share, so that each ladder is climbed once.
func playSeeded(t *testing.T, factory lsmtest.Factory, n int) {
	for ladder := range freshettest.Ladders {
		if (ladder+n)%9 == 0 {
			must(t, climb(t, factory, ladder))
		}
	}
	for _, seed := range []int{n, n + 10} {
		must(t, lsmtest.Play(t.Context(), factory, seeded(t, "words.lsm", seed)))
	}
}
