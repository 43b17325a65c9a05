package lsmtest_test

import (
	"maps"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/freshet-db/freshet/lsmtest"
)

// asStored returns a row as the engine's encoding leaves it.
func (t tree) asStored(row lsmtest.Row) lsmtest.Row {
	row = maps.Clone(row)
	for name, v := range row {
		if name == "id" || name == "sub" {
			continue
		}
		switch v := v.(type) {
		case float64:
			if v == 0 && t.bug == zeroLosesSign {
				row[name] = 0.0
			}
		case bool:
			if !v && t.bug == falseIsNull {
				row[name] = nil
			}
		case *big.Rat:
			if x, _ := v.Float64(); t.bug == decimalsAsFloats {
				row[name], _ = new(big.Rat).SetString(big.NewFloat(x).Text('f', -1))
			}
		case []byte:
			if len(v) == 0 && t.bug == emptyBinaryIsNull {
				row[name] = nil
			}
		}
	}
	return row
}

// asCompared returns a row as the engine's filters take it.
func (t tree) asCompared(table string, row lsmtest.Row) lsmtest.Row {
	if !slices.Contains([]bug{nanBelowAll, unsignedDates, nullBefore1970, signedUUIDs}, t.bug) {
		return row
	}
	row = maps.Clone(row)
	for name, v := range row {
		switch v := v.(type) {
		case float64:
			if math.IsNaN(v) && t.bug == nanBelowAll {
				row[name] = math.Inf(-1)
			}
		case lsmtest.Day:
			if v < 0 && t.bug == unsignedDates {
				row[name] = lsmtest.Day(math.MaxInt32)
			}
		case time.Time:
			indexed := slices.Contains(t.defs[table].Indexes, lsmtest.Index{Kind: lsmtest.IndexOrdered, Column: name})
			if v.Unix() < 0 && indexed && t.bug == nullBefore1970 {
				row[name] = nil
			}
		case [16]byte:
			if v[0] >= 0x80 && t.bug == signedUUIDs {
				row[name] = [16]byte{}
			}
		}
	}
	return row
}

func (t tree) project(row lsmtest.Row, p *lsmtest.Projection) lsmtest.Row {
	if p == nil || t.bug == selectIgnored {
		return row
	}
	row = maps.Clone(row)
	maps.DeleteFunc(row, func(name string, _ any) bool { return !slices.Contains(*p, name) })
	return row
}

func (t tree) distance(metric lsmtest.Metric, a, b []float32) float32 {
	dot := func(a, b []float32) (sum float32) {
		for i := range a {
			sum += a[i] * b[i]
		}
		return sum
	}
	switch lengths := float32(math.Sqrt(float64(dot(a, a) * dot(b, b)))); {
	case metric == lsmtest.MetricDot && t.bug == dotNotNegated:
		return dot(a, b)
	case metric == lsmtest.MetricDot:
		return -dot(a, b)
	case metric == lsmtest.MetricCosine && (lengths == 0 || t.bug == cosineUnscaled):
		return 1 - dot(a, b)
	case metric == lsmtest.MetricCosine:
		return 1 - dot(a, b)/lengths
	}
	difference := slices.Clone(a)
	for i := range b {
		difference[i] -= b[i]
	}
	return dot(difference, difference)
}
