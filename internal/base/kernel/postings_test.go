package kernel

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestUnpackRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for low := range uint(25) {
		var want, got [PostingRows]uint32
		data, base, place := make([]byte, 2048), r.Uint32N(1000), uint(0)
		set := func(bit uint) { data[bit/8] |= 1 << (bit % 8) }
		const lowsAt, bitsAt = 3, 500
		for i := range uint(PostingRows) {
			place += r.UintN(1 + 64>>min(low, 6))
			set(8*bitsAt + place)
			want[i] = base + uint32(place)
			if place++; low == 0 {
				continue
			}
			want[i] = base + uint32(place-1-i)<<low
			for bit := range low {
				if r.IntN(2) == 0 {
					set(8*lowsAt + i*low + bit)
					want[i] += 1 << bit
				}
			}
		}
		end := bitsAt + (place+7)/8
		data[end] = 0xff
		if UnpackRows(&got, data[:end+3], lowsAt, bitsAt, end, low, base) {
			t.Error("it may read past the data")
		}
		if !UnpackRows(&got, data, lowsAt, bitsAt, end, low, base) {
			t.Skip("this processor has no such kernel")
		}
		if got != want {
			t.Errorf("with %d low bits: got %v, want %v", low, got, want)
		}
	}
}

func TestSumPlanes(t *testing.T) {
	r, want := rand.New(rand.NewPCG(1, 2)), slices.Repeat([]uint32{1}, PostingRows)
	var planes []byte
	for plane := range 20 {
		var got [PostingRows]uint32
		if !SumPlanes(&got, planes) {
			t.Skip("this processor has no such kernel")
		}
		if !slices.Equal(got[:], want) {
			t.Fatalf("with %d planes: got %v, want %v", plane, got, want)
		}
		for i := range want {
			if i%8 == 0 {
				planes = append(planes, byte(r.Uint32()))
			}
			want[i] += uint32(planes[len(planes)-1]>>(i%8)&1) << plane
		}
	}
}
