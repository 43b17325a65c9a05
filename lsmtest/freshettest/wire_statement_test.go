package freshettest

import (
	"context"
	"errors"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/lsmtest"
)

// query runs a SELECT, which it prepares if it has arguments.
func (w *wire) query(ctx context.Context, label, sql string, args ...any) (_ array.RecordReader, err error) {
	var info *flight.FlightInfo
	if len(args) == 0 {
		info, err = w.client.Execute(ctx, sql)
	} else {
		err = w.prepared(ctx, sql, [][]any{args}, func(p *flightsql.PreparedStatement) (err error) {
			info, err = p.Execute(ctx)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return w.fetch(labelled(ctx, label), info)
}

// fetch reads a whole result, since a flight.Reader keeps only its last batch.
func (w *wire) fetch(ctx context.Context, info *flight.FlightInfo) (array.RecordReader, error) {
	r, err := w.client.DoGet(ctx, info.Endpoint[0].Ticket)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	var batches []arrow.RecordBatch
	for r.Next() {
		r.RecordBatch().Retain()
		batches = append(batches, r.RecordBatch())
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return array.NewRecordReader(r.Schema(), batches)
}

// update runs a DELETE once for each row of arguments.
func (w *wire) update(ctx context.Context, label, sql string, runs ...[]any) error {
	if len(runs[0]) == 0 {
		_, err := w.client.ExecuteUpdate(labelled(ctx, label), sql)
		return err
	}
	return w.prepared(ctx, sql, runs, func(p *flightsql.PreparedStatement) error {
		_, err := p.ExecuteUpdate(labelled(ctx, label))
		return err
	})
}

func (w *wire) prepared(ctx context.Context, sql string, runs [][]any, run func(*flightsql.PreparedStatement) error) error {
	p, err := w.client.Prepare(ctx, sql)
	if err != nil {
		return err
	}
	p.SetParameters(argumentsOf(runs))
	return errors.Join(run(p), p.Close(ctx))
}

func (w *wire) act(ctx context.Context, name string, body []byte) error {
	results, err := w.client.Client.DoAction(labelled(ctx, name), &flight.Action{Type: name, Body: body})
	if err == nil {
		err = flight.ReadUntilEOF(results)
	}
	return errorOf(err)
}

// sendable is the argumentForm of a client, which sends as text what no Arrow type holds.
func sendable(_ dice, f arrow.Field, v any) any {
	switch v := v.(type) {
	case *big.Rat:
		if arrow.IsFloating(f.Type.ID()) {
			return floatOf(v)
		}
		if dt := typeHolding([]any{v}); len(new(big.Int).Abs(unitsOf(v, dt)).String()) > decimal256.MaxPrecision {
			return literalOf(v)
		}
	case time.Time:
		if !wholeMicroseconds(v) && !time.Unix(0, v.UnixNano()).Equal(v) {
			return v.Format(time.RFC3339Nano)
		}
	}
	return v
}

func wholeMicroseconds(t time.Time) bool { return t.Nanosecond()%1000 == 0 }

func argumentsOf(runs [][]any) arrow.RecordBatch {
	fields, columns := make([]arrow.Field, len(runs[0])), make([]arrow.Array, len(runs[0]))
	for i := range fields {
		values := make([]any, len(runs))
		for row, args := range runs {
			values[row] = args[i]
		}
		fields[i] = nullable("$"+strconv.Itoa(i+1), typeHolding(values))
		b := array.NewBuilder(memory.DefaultAllocator, fields[i].Type)
		for _, v := range values {
			if n, ok := v.(int); ok {
				v = int64(n)
			}
			appendValue(b, v)
		}
		columns[i] = b.NewArray()
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(runs)))
}

// typeHolding returns a type for arguments of one Go type. A filter's need not fit its column.
func typeHolding(values []any) arrow.DataType {
	values = slices.DeleteFunc(slices.Clone(values), func(v any) bool { return v == nil })
	if len(values) == 0 {
		return arrow.Null
	}
	switch v := values[0].(type) {
	case bool:
		return arrow.FixedWidthTypes.Boolean
	case int, int64:
		return numbers.Int64
	case float64:
		return numbers.Float64
	case string:
		return arrow.BinaryTypes.String
	case []byte:
		return arrow.BinaryTypes.Binary
	case [16]byte:
		return &arrow.FixedSizeBinaryType{ByteWidth: len(v)}
	case lsmtest.Day:
		return clocks.Date32
	case time.Duration:
		return clocks.Duration_ns
	case time.Time:
		if all(values, wholeMicroseconds) {
			return clocks.Timestamp_us
		}
		return clocks.Timestamp_ns
	case *big.Rat:
		dt := &arrow.Decimal256Type{Precision: decimal256.MaxPrecision}
		for _, v := range values {
			places, _ := v.(*big.Rat).FloatPrec()
			dt.Scale = max(dt.Scale, int32(places))
		}
		return dt
	case []float32:
		return arrow.ListOf(numbers.Float32)
	case []any:
		return arrow.ListOf(typeHolding(v))
	}
	return arrow.ListOf(numbers.Int64)
}
