package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet"
)

// A key says which product an event is about, and how new the event is. Its
// fields are pointers so that one missing from the JSON is a NULL, which the
// table refuses, and not a zero.
type key struct {
	ID      *int64 `json:"id"`
	Version *int64 `json:"version"`
}

type product struct {
	key
	Title     *string   `json:"title"`
	Price     *float64  `json:"price"`
	Embedding []float32 `json:"embedding" freshet:"embedding,dim=4"`
}

// A reprice is a patch: the columns that it lacks keep their values.
type reprice struct {
	key
	Price *float64
}

// A reject is a message that was set aside.
type reject struct {
	Sequence int64
	Reason   string
	Data     []byte
}

// An event is the JSON of one message.
type event struct {
	Op string `json:"op"`
	product
}

// An op is a kind of event: how to make rows of it, and what to do with them.
type op struct {
	rows func(*freshet.Table, []*message) (arrow.RecordBatch, error)
	add  func(*freshet.Batch, *freshet.Table, arrow.RecordBatch)
}

var ops = map[string]op{
	"upsert":  {rowsAs(func(p product) product { return p }), (*freshet.Batch).Upsert},
	"reprice": {rowsAs(func(p product) reprice { return reprice{p.key, p.Price} }), (*freshet.Batch).Patch},
	"delete":  {rowsAs(func(p product) key { return p.key }), (*freshet.Batch).Delete},
}

func rowsAs[T any](row func(product) T) func(*freshet.Table, []*message) (arrow.RecordBatch, error) {
	return func(t *freshet.Table, msgs []*message) (arrow.RecordBatch, error) {
		structs := make([]T, len(msgs))
		for i, m := range msgs {
			structs[i] = row(m.event.product)
		}
		return freshet.FromStructs(t, structs)
	}
}

// parseEvent checks only the form of an event. The table checks its values.
func parseEvent(data []byte) (e event, err error) {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	switch err := d.Decode(&e); {
	case err != nil:
		return e, fmt.Errorf("not an event: %w", err)
	case len(bytes.TrimSpace(data[d.InputOffset():])) > 0:
		return e, errors.New("text follows the event")
	case ops[e.Op].add == nil:
		return e, fmt.Errorf("unknown op %q", e.Op)
	}
	return e, nil
}

type catalog struct {
	db                *freshet.DB
	products, rejects *freshet.Table
	log               *slog.Logger
}

func openCatalog(ctx context.Context, db *freshet.DB, log *slog.Logger) (*catalog, error) {
	products, err := ensureTable[product](ctx, db, "products", freshet.TableSpec{
		Key:     []string{"id"},
		OrderBy: "version",
		Indexes: []freshet.Index{
			freshet.OrderedIndex("price"),
			freshet.TextIndex("title", freshet.WithLanguage("english")),
			freshet.VectorIndex("embedding", freshet.L2),
		},
	})
	if err != nil {
		return nil, err
	}
	rejects, err := ensureTable[reject](ctx, db, "rejects", freshet.TableSpec{Key: []string{"sequence"}})
	if err != nil {
		return nil, err
	}
	return &catalog{db, products, rejects, log}, nil
}

func ensureTable[T any](ctx context.Context, db *freshet.DB, name string, spec freshet.TableSpec) (_ *freshet.Table, err error) {
	if spec.Schema, err = freshet.SchemaOf[T](); err != nil {
		return nil, err
	}
	return db.EnsureTable(ctx, name, spec)
}
