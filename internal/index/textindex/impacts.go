package textindex

import (
	"math"
	"math/bits"
)

// maxCount is where a count stops adding to a score. BM25 has long levelled off by then.
const maxCount = math.MaxUint16

// A scorer gives one pattern's share of a row's score.
type scorer struct {
	weight  float64 // the field's, times idf·(k1+1)
	perWord float64 // k1·b / the average length
}

// The conversion forbids a fused multiply-add, which would round differently.
func (s scorer) score(count, length uint32) float64 {
	tf := float64(min(count, maxCount))
	return s.weight * tf / (tf + saturation*(1-lengthWeight) + float64(s.perWord*float64(length)))
}

// impacts bound the scores of some rows, whatever the statistics. Rows fall into eight classes by
// their count, and each class has a byte: the merit of its shortest row, or zero if it has none.
// A row is first stretched to the greatest count of its class, which can only raise its score. The
// last class has none, so its byte is that of the words for each 32 of the count.
type impacts uint64

const (
	impactsSize         = 8
	lastClass           = 7
	onceOnly    impacts = 0xff // the first class
	// unbounded is for a list that is too short to be worth bounding.
	unbounded impacts = 0xfefefefefefefefe
)

var (
	classTops = [lastClass + 1]uint32{1, 2, 3, 4, 6, 9, 16, 32}
	classes   = [...]uint8{0, 0, 1, 2, 3, 4, 4, 5, 5, 5, 6, 6, 6, 6, 6, 6, 6, lastClass} // by count
)

// meritOf is higher for a shorter length. That is exact below 128, and then has 16 steps to an octave.
func meritOf(length uint64) uint8 {
	if length >= 128 {
		shift := uint64(bits.Len64(length) - 5)
		length = min(64+16*shift+length>>shift, 254)
	}
	return uint8(255 - length)
}

// shortest returns the least length that has a merit.
func shortest(merit uint8) uint32 {
	code := uint32(255 - merit)
	if code < 128 {
		return code
	}
	return (16 + code%16) << (code/16 - 5)
}

func (m *impacts) add(count int, length uint32) {
	class, stretched := classes[min(count, len(classes)-1)], uint64(length)
	if count > 4 {
		stretched = stretched * uint64(classTops[class]) / uint64(min(count, maxCount))
	}
	m.raise(int(class), meritOf(stretched))
}

func (m impacts) merit(class int) uint8 { return uint8(m >> (8 * class & 63)) }

func (m *impacts) raise(class int, merit uint8) {
	own := m.merit(class)
	*m += impacts(max(own, merit)-own) << (8 * class & 63)
}

// with returns the greater of each byte.
func (m impacts) with(o impacts) impacts {
	const highs = 0x8080808080808080
	atLeast := (m&^o | ^(m^o)&(m|highs-o&^highs)) & highs
	own := atLeast >> 7 * 0xff
	return m&own | o&^own
}

// impactsUpTo returns those of rows of which only the greatest count and the least length are known.
func impactsUpTo(count uint16, length uint32) (m impacts) {
	for _, top := range classTops[:lastClass] {
		if top < uint32(count) {
			m.add(int(top), max(length, top))
		}
	}
	m.add(int(count), max(length, uint32(count)))
	return m
}

// best returns a score that no row with some impacts exceeds.
func (s scorer) best(m impacts) float64 {
	// A score is weight / (1 + cost). Costs are positive, so their bits are in the same order.
	least := math.Float64bits(math.Inf(1))
	for class := range classTops {
		least = min(least, math.Float64bits(inverseCounts[class]+s.perWord*lengthsPerCount[class][uint8(m)]))
		m >>= 8
	}
	return s.weight * (1 + 1e-12) / (1 + math.Float64frombits(least))
}

var inverseCounts, lengthsPerCount = func() (inverse [len(classTops)]float64, perCount [len(classTops)][256]float64) {
	for class := range classTops {
		for merit := range 256 {
			count, length := classTops[class], shortest(uint8(merit))
			if class == lastClass {
				count, length = maxCount, length*(maxCount/32)
			}
			inverse[class], perCount[class][merit] = saturation*(1-lengthWeight)/float64(count), float64(length)/float64(count)
		}
		perCount[class][0] = math.Inf(1)
	}
	return inverse, perCount
}()

// A bar tells without arithmetic which blocks and rows may score above some need.
type bar struct {
	need      float64
	even, odd uint64    // the least merit of each class, in 16 bits
	longest   [8]uint32 // by count; the last is for all that are greater
}

const (
	lowBytes  = 0x00ff00ff00ff00ff
	laneSigns = 0x0100010001000100
)

func (b *bar) admits(m impacts) bool {
	return ((uint64(m)&lowBytes|laneSigns-b.even)|(uint64(m)>>8&lowBytes|laneSigns-b.odd))&laneSigns != 0
}

func (s scorer) bar(need float64) (b bar) {
	// The length at which a count scores just that is linear in it.
	slope, offset := (s.weight/need-1)/s.perWord, saturation*(1-lengthWeight)/s.perWord
	longest := func(count uint32) uint32 {
		about := float64(count)*slope - offset
		if !(need > 0 && about < 1<<30) {
			return math.MaxUint32
		}
		length := uint32(max(int64(about+1e-3), 0))
		if about < float64(length)+1e-3 && length > 0 && s.score(count, length) <= need {
			length-- // so that a tie is not admitted
		}
		return length
	}
	var least uint64
	for class, count := range classTops[:lastClass] {
		length := longest(count)
		least |= uint64(meritOf(uint64(length))) << (8 * class)
		b.longest[min(count, 7)] = length
	}
	least |= uint64(meritOf(uint64(longest(maxCount)/(maxCount/32)))) << (8 * lastClass)
	b.longest[5], b.longest[7] = b.longest[6], math.MaxUint32
	b.need, b.even, b.odd = need, least&lowBytes, least>>8&lowBytes
	return b
}
