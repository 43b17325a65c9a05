package freshet_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

func (r *rig) summary(s freshet.Summary) string {
	r.Helper()
	reader, err := r.Aggregate(r.Context(), s)
	check(r.T, err)
	return drain(r.T, reader)
}

func (r *rig) failedSummary(s freshet.Summary) error {
	reader, err := r.Aggregate(r.Context(), s)
	if err != nil {
		return err
	}
	defer reader.Release()
	same(r.T, reader.Next(), false)
	return reader.Err()
}

func TestAggregateSeesOnlyLiveRows(t *testing.T) {
	for _, opt := range []freshet.Option{nil, tinyParts} {
		r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "g", text, "v", i32)}, opt, freshet.WithParallelism(3))
		all := []freshet.Measure{
			freshet.CountRows(), freshet.Count("v"), freshet.CountDistinct("v"), freshet.Sum("v").As("total"), freshet.Avg("v"), freshet.Min("v"), freshet.Max("g"),
		}
		same(t, r.summary(freshet.Summary{Of: all}), "0 0 0 <nil> <nil> <nil> <nil>")
		same(t, r.summary(freshet.Summary{By: []string{"g"}, Of: all}), "")

		r.put("id g v", 1, "a", 100, 2, "a", 2, 3, "a", 2, 4, "gone", 50, 5, nil, -1, 6, "a long name", 7)
		check(t, r.db.Flush(t.Context()))
		r.put("id g v", 1, "b", nil, 7, "a", 5)
		check(t, r.Delete(t.Context(), r.rows("id", 4)))
		r.inEveryLayout(func() {
			same(t, r.summary(freshet.Summary{Of: all}), "6 5 4 15 3 -1 b")
			same(t, r.summary(freshet.Summary{By: []string{"g"}, Of: all, Sort: []freshet.Order{freshet.Asc("g")}}),
				"a 3 3 2 9 3 2 a; a long name 1 1 1 7 7 7 a long name; b 1 0 0 <nil> <nil> <nil> b; <nil> 1 1 1 -1 -1 -1 <nil>")
			same(t, r.summary(freshet.Summary{
				Where: "id <> ?", Args: []any{7}, By: []string{"g", "v"}, Of: all[3:4], Having: "total > ?", HavingArgs: []any{0},
				Sort: []freshet.Order{freshet.Asc("total")}, Limit: 1,
			}), "a 2 4")
		})
	}
}

func TestAggregateLeavesOutExpiredRows(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "seen", arrow.FixedWidthTypes.Timestamp_s), Expiry: freshet.Expiry{Column: "seen", After: 2 * time.Hour}})
	r.put("id seen", 1, time.Now().Truncate(time.Second), 2, nil)
	r.hours.Store(3)
	same(t, r.summary(freshet.Summary{Of: []freshet.Measure{freshet.CountRows()}}), "1")
	same(t, r.scan(freshet.Query{Sort: []freshet.Order{freshet.Asc("seen")}, Limit: 1}), "2 <nil>")
}

func TestSumsAreExactOrAnError(t *testing.T) {
	huge := strings.Repeat("9", 76)
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64, "n", i64, "d", &arrow.Decimal256Type{Precision: 76})})
	r.put("id n d", 1, math.MaxInt64, huge, 2, math.MaxInt64, "1", 3, -math.MaxInt64, "-"+huge)
	sum := func(of, where string) freshet.Summary {
		return freshet.Summary{Where: where, Of: []freshet.Measure{freshet.Sum(of)}}
	}
	same(t, r.summary(sum("n", "")), "9223372036854775807") // though the first two overflow
	same(t, r.summary(sum("d", "")), "1")
	refused(t, r.failedSummary(sum("n", "id < 3")), freshet.ErrInvalid, "sum(n)", "18446744073709551614", "DECIMAL(38,0)")
	same(t, r.summary(sum("n::DECIMAL(38,0)", "id < 3")), "18446744073709551614")
	refused(t, r.failedSummary(sum("d", "id < 3")), freshet.ErrInvalid, "overflows")
}

func TestTooManyGroupsAreRefused(t *testing.T) {
	r := newRig(t, freshet.TableSpec{Schema: columns("id", i64)}, freshet.WithMemoryBudget(1<<20))
	for from := 0; from < 20_000; from += 2000 {
		var ids []any
		for id := range 2000 {
			ids = append(ids, from+id)
		}
		r.put("id", ids...)
		check(t, r.db.Flush(t.Context()))
	}
	for range 3 { // each gives its memory back
		refused(t, r.failedSummary(freshet.Summary{By: []string{"id"}}), freshet.ErrInvalid, "too many groups", "budget")
		refused(t, r.failedSummary(freshet.Summary{Of: []freshet.Measure{freshet.CountDistinct("id")}}), freshet.ErrInvalid, "too many groups")
		same(t, r.summary(freshet.Summary{Where: "id < 3000", Of: []freshet.Measure{freshet.CountDistinct("id")}}), "3000")
	}
}
