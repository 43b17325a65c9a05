package partition

import (
	"encoding/binary"
	"math"

	"github.com/freshet-db/freshet/internal/base/kernel"
	"github.com/freshet-db/freshet/internal/index/kmeans"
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
	position uint32
	length   float32 // squared; zero unless under Dot
	// A row has room for two records, and for the partition of each.
	records    []byte
	partitions []int32
}

func (b *Codebook) newEncoder() *encoder {
	buffer := func(rows int) []float32 { return make([]float32, rows*b.width) }
	return &encoder{Codebook: b, rotated: buffer(kmeans.Batch), offset: buffer(1), rest: buffer(1), zero: buffer(1)}
}

// add has the records and the partitions of a vector filled in, by flush at the latest.
func (e *encoder) add(v []float32, w waiter) {
	if e.IsDot() {
		w.length = kernel.Dot(v, v)
	}
	e.rotation.apply(e.rotated[len(e.waiting)*e.width:][:e.width], e.rest, v, e.origin)
	e.waiting = append(e.waiting, w)
	if len(e.waiting) == kmeans.Batch {
		e.flush()
	}
}

func (e *encoder) flush() {
	for i, ranking := range e.ranker.Rank(e.centres, e.rotated[:len(e.waiting)*e.width]) {
		w, x := &e.waiting[i], e.rotated[i*e.width:][:e.width]
		if w.length > e.Longest {
			e.encode(w, 0, x, e.centres.Len())
			continue
		}
		e.encode(w, 0, x, ranking.Nearest)
		if e.Spill == 0 {
			continue
		}
		if p, loss := e.second(x, e.offset, &ranking); loss < e.Spill {
			e.encode(w, 1, x, p)
		}
	}
	e.waiting = e.waiting[:0]
}

// spillShare is the share of rows that are in two partitions, while the data is as
// the codebook knows it. More would add little but bytes.
const spillShare = 0.4

// second returns the best other partition for x, whose offset from its own centre is r.
//
// A query misses a row mostly when it lies out along r, where other centres are
// nearer. So the second centre should be near, and its offset at right angles to r
// (SOAR; Sun and others, NeurIPS 2023). The loss weighs both, in units of r·r: it is
// least for rows on a border, which gain most. It overwrites the ranking.
func (b *Codebook) second(x, r []float32, ranking *kmeans.Ranking) (best int, loss float32) {
	const candidates, weight = 4, 1.5
	var near [candidates]uint32
	var distances, products [candidates]float32
	n, p := 0, ranking.Nearest
	for ; n < min(candidates, b.centres.Len()-1); n++ {
		ranking.Scores[p] = infinity
		if p = kernel.Least(ranking.Scores); p >= b.centres.Len() {
			break // padding, which repeats a centre
		}
		near[n] = uint32(p)
		distances[n], _ = ranking.Distance(p)
	}
	kernel.DotAt(products[:], r, b.centres.Rows(), near[:n])
	rr, rx, loss := kernel.Dot(r, r), kernel.Dot(r, x), infinity
	for i, p := range near[:n] {
		along := (rx - products[i]) / rr
		if l := distances[i]/rr + weight*along*along; l < loss {
			best, loss = int(p), l
		}
	}
	return best, loss
}

// encode fills one of a row's records, and leaves its offset in e.offset.
func (e *encoder) encode(w *waiter, which int, x []float32, p int) {
	record, centre := w.records[which*e.stride():], e.zero
	w.partitions[which] = int32(p)
	if p < e.centres.Len() {
		centre = e.centres.At(p)
	}
	r, rest := e.offset, e.rest
	kernel.Subtract(r, x, centre)
	copy(rest, r)
	rr := kernel.Dot(r, r)
	unit := sqrt(rr / float32(e.width))
	for i, step := range e.planes.steps {
		kernel.TakeSigns(record[kernel.BlockTerms+i*e.width/8:], rest, step*unit)
	}
	// Now unit·u = r - rest.
	kernel.Subtract(rest, r, rest)
	offset, scale := rr-w.length, float32(0)
	if ur := kernel.Dot(rest, r); ur > 0 {
		scale = rr / ur * unit
		if !e.apart[p] {
			offset += 2 * (rr / ur) * kernel.Dot(rest, centre)
		}
	}
	binary.LittleEndian.PutUint32(record, math.Float32bits(offset))
	binary.LittleEndian.PutUint32(record[4:], math.Float32bits(scale))
	binary.LittleEndian.PutUint32(record[8:], w.position)
}
