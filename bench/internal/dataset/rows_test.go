package dataset

import (
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

func TestRowsHaveTheStatedShape(t *testing.T) {
	const upserts, keys = 200_000, 100_000
	var nulls, passing float64
	ids, names := map[int64]bool{}, map[string]bool{}
	for ts := range int64(upserts) {
		r := Uniform(keys).Row(ts)
		ids[r.ID], names[r.Category] = true, true
		if r.Null {
			nulls++
		} else if r.Value > Threshold {
			passing++
		}
	}
	for name, shares := range map[string][2]float64{
		"NULL": {nulls / upserts, 0.05}, "passing": {passing / upserts, 0.1}, "live": {float64(len(ids)) / keys, 0.865},
	} {
		if math.Abs(shares[0]-shares[1]) > 0.004 {
			t.Errorf("%s: a share of %.3f, want %.3f", name, shares[0], shares[1])
		}
	}
	if len(names) != 100 {
		t.Errorf("%d categories, want 100", len(names))
	}
}

func TestBatchesHoldTheStreamsRows(t *testing.T) {
	var builder Builder
	var got, want Digest
	for ts := int64(0); ts < 300; ts += 100 {
		r, err := array.NewRecordReader(Schema, []arrow.RecordBatch{builder.Batch(Distinct, ts, 100)})
		if err != nil {
			t.Fatal(err)
		}
		if err := got.AddAll(r); err != nil {
			t.Fatal(err)
		}
	}
	for ts := range int64(300) {
		want.Add(Stream(Distinct).Row(ts))
	}
	if got != want {
		t.Errorf("the batches are %+v, and the rows %+v", got, want)
	}
}

func TestDigestReadsEveryColumn(t *testing.T) {
	seen := map[Digest]Row{}
	for _, r := range []Row{{}, {ID: 1}, {TS: 1}, {Value: 1}, {Null: true}, {Category: "a"}, {Payload: "a"}} {
		var d Digest
		d.Add(r)
		if other, ok := seen[d]; ok {
			t.Errorf("%+v and %+v have one digest", r, other)
		}
		seen[d] = r
	}
}
