package main

import (
	"errors"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis/analyzer/custom"
	"github.com/blevesearch/bleve/v2/analysis/token/lowercase"
	"github.com/blevesearch/bleve/v2/analysis/tokenizer/unicode"
	index "github.com/blevesearch/bleve_index_api"
)

const bleveField = "description"

type bleveIndex struct{ bleve.Index }

// newBleve indexes documents in one segment, with nothing that ranking does not need.
func newBleve(dir string, docs []document) (*bleveIndex, error) {
	mapping := bleve.NewIndexMapping()
	mapping.ScoringModel = index.BM25Scoring
	err := mapping.AddCustomAnalyzer("words", map[string]any{
		"type": custom.Name, "tokenizer": unicode.Name, "token_filters": []string{lowercase.Name},
	})
	if err != nil {
		return nil, err
	}
	field := bleve.NewTextFieldMapping()
	field.Analyzer = "words"
	field.Store, field.IncludeTermVectors, field.IncludeInAll, field.DocValues = false, false, false, false
	mapping.DefaultMapping = bleve.NewDocumentStaticMapping()
	mapping.DefaultMapping.AddFieldMappingsAt(bleveField, field)
	// This keeps Bleve's readers of terms from one query to the next.
	config := map[string]any{"fieldTFRCacheThreshold": 10}
	x, err := bleve.NewUsing(dir, mapping, bleve.Config.DefaultIndexType, bleve.Config.DefaultKVStore, config)
	if err != nil {
		return nil, err
	}
	batch := x.NewBatch()
	for _, d := range docs {
		if err := batch.Index(d.Package, map[string]string{bleveField: d.Description}); err != nil {
			return nil, errors.Join(err, x.Close())
		}
	}
	if err := x.Batch(batch); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return &bleveIndex{x}, nil
}

func (x *bleveIndex) search(words string, k int) ([]string, error) {
	query := bleve.NewMatchQuery(words)
	query.SetField(bleveField)
	result, err := x.Search(bleve.NewSearchRequestOptions(query, k, 0, false))
	if err != nil {
		return nil, err
	}
	names := make([]string, len(result.Hits))
	for i, hit := range result.Hits {
		names[i] = hit.ID
	}
	return names, nil
}
