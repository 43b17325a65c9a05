package freshet_test

import (
	"testing"

	"github.com/freshet-db/freshet"
)

func TestTextSearchFindsWhatILikeDoes(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "s", text), Indexes: []freshet.Index{freshet.TextIndex("s")}})
	r.put("id s", 1, "İzmir", 2, "izmir", 3, "İZMİR", 4, "ızmır")
	r.inEveryLayout(func() {
		for _, word := range []string{"izmir", "İzmir", "İZMİR"} {
			same(t, r.ids("s ILIKE ?", word), "1; 2; 3")
			for where, want := range map[string]int64{"id < 4": 3, "id = 4": 0} {
				hits, err := r.SearchText(t.Context(), freshet.Match{Text: word, K: 9, Where: where})
				check(t, err)
				same(t, hits.NumRows(), want)
			}
		}
	})
}
