package partition

import (
	"encoding/binary"
	"math"

	"github.com/freshet-db/freshet/internal/kernel"
	"github.com/freshet-db/freshet/internal/kmeans"
)

// An encoder is one goroutine's means of turning vectors into records: what a row
// has in a [kernel.Block], but side by side.
//
// Let r be a row's offset from its centre c, u the sum of its signed steps, and
// f = r·r / u·r. Then f·u stands for r without bias, and a query q is at about
//
//	|q - c|² + (r·r + 2f·u·c) - 2f·u·q
//
// The middle term is the record's offset, and f its scale. Only the last involves
// both the row and the query, and it is the same sum in every partition. In one
// that lies apart, u·c moves to the last term. Under Dot the offset also takes away
// the row's squared length, which leaves |q|² - 2q·x.
type encoder struct {
	*Codebook
	ranker kmeans.Ranker

	rotated            []float32 // the rows that wait, to be ranked together
	waiting            []waiter
	offset, rest, zero []float32
}

type waiter struct {
	position  uint32
	length    float32 // squared; zero unless under Dot
	record    []byte
	partition *int32
}

func (b *Codebook) newEncoder() *encoder {
	buffer := func(rows int) []float32 { return make([]float32, rows*b.width) }
	return &encoder{Codebook: b, rotated: buffer(kmeans.Batch), offset: buffer(1), rest: buffer(1), zero: buffer(1)}
}

// add has the record and the partition of a vector filled in, by flush at the latest.
func (e *encoder) add(v []float32, w waiter) {
	if e.IsDot() {
		w.length = kernel.Dot(v, v)
	}
	e.rotation.apply(e.rotated[len(e.waiting)*e.width:][:e.width], e.rest, v, e.origin)
	if e.waiting = append(e.waiting, w); len(e.waiting) == kmeans.Batch {
		e.flush()
	}
}

func (e *encoder) flush() {
	for i, ranking := range e.ranker.Rank(e.centres, e.rotated[:len(e.waiting)*e.width]) {
		w, p, centre := &e.waiting[i], ranking.Nearest, e.centres.At(ranking.Nearest)
		if w.length > e.Longest {
			p, centre = e.centres.Len(), e.zero
		}
		*w.partition = int32(p)
		e.encode(w, e.rotated[i*e.width:][:e.width], centre, e.apart[p])
	}
	e.waiting = e.waiting[:0]
}

func (e *encoder) encode(w *waiter, x, centre []float32, apart bool) {
	r, rest := e.offset, e.rest
	kmeans.Subtract(r, x, centre)
	copy(rest, r)
	rr := kernel.Dot(r, r)
	unit := sqrt(rr / float32(e.width))
	for i, step := range e.planes.steps {
		takeSigns(w.record[kernel.BlockTerms+i*e.width/8:], rest, step*unit)
	}
	// Now unit·u = r - rest.
	kmeans.Subtract(rest, r, rest)
	offset, scale := rr-w.length, float32(0)
	if ur := kernel.Dot(rest, r); ur > 0 {
		if scale = rr / ur * unit; !apart {
			offset += 2 * (rr / ur) * kernel.Dot(rest, centre)
		}
	}
	binary.LittleEndian.PutUint32(w.record, math.Float32bits(offset))
	binary.LittleEndian.PutUint32(w.record[4:], math.Float32bits(scale))
	binary.LittleEndian.PutUint32(w.record[8:], w.position)
}

// takeSigns sets a bit for each value that is positive, and moves each a step
// towards zero, or past it.
func takeSigns(signs []byte, values []float32, step float32) {
	const minus = 1 << 31
	magnitude := math.Float32bits(step)
	for i := range len(values) / 8 {
		var negative uint32
		eight := (*[8]float32)(values[8*i:])
		for j, v := range eight {
			sign := math.Float32bits(v) & minus
			eight[j], negative = v-math.Float32frombits(magnitude|sign), negative>>1|sign
		}
		signs[i] = ^byte(negative >> 24)
	}
}
