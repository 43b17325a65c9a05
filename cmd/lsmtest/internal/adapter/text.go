package adapter

import (
	"context"
	"encoding/json"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/process"
	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

func (o object) SearchPhrase(ctx context.Context, q lsmtest.Match) ([]lsmtest.Hit, error) {
	return o.hits(ctx, "search_phrase", args{
		"table": q.Table, "column": q.Column, "text": q.Text,
		"k": q.K, "where": protocol.FilterOf(q.Where), "select": q.Select,
	})
}

func (o object) SearchHybrid(ctx context.Context, q lsmtest.Hybrid) (hits []lsmtest.HybridHit, err error) {
	err = o.call(ctx, "search_hybrid", args{
		"table": q.Table, "text_column": q.TextColumn, "text": q.Text,
		"vector_column": q.VectorColumn, "vector": protocol.Value{V: q.Vector}, "metric": protocol.MetricOf(q.Metric),
		"k": q.K, "where": protocol.FilterOf(q.Where), "select": q.Select,
	}, func(text json.RawMessage) error {
		var spelt []protocol.HybridHit
		err := process.Decode(text, &spelt)
		hits = make([]lsmtest.HybridHit, len(spelt))
		for i := 0; i < len(spelt) && err == nil; i++ {
			hits[i].TextScore, hits[i].Distance = spelt[i].TextScore, spelt[i].Distance
			hits[i].Hit, err = spelt[i].Kit()
		}
		return err
	})
	return hits, err
}
