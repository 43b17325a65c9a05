package pqfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/snappy"
)

func prose(rng *rand.Rand, n int) (text []byte) {
	zipf := rand.NewZipf(rng, 1.1, 2, 20_000)
	for len(text) < n {
		word := zipf.Uint64()
		text = fmt.Appendf(text, "%x ", word*0x9e3779b97f4a7c15>>(32+word%6*4))
	}
	return text[:n]
}

func inflateInSteps(block []byte, size, step int) (out []byte, err error) {
	z, err := newInflater(block, size, new([]byte))
	for err == nil && len(out) < size {
		out, err = z.inflate(len(out) + step)
	}
	return out, err
}

// FuzzInflate uses its input both as a block and as text to compress.
func FuzzInflate(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 1))
	noise := make([]byte, 70_000)
	for i := range noise {
		noise[i] = byte(rng.Uint32())
	}
	for _, text := range [][]byte{nil, prose(rng, 3000), make([]byte, 500), bytes.Repeat(noise[:21], 9), noise[:45], noise[:300], noise} {
		f.Add(text, uint8(7))
		f.Add(snappy.Encode(nil, text), uint8(200))
	}
	f.Add([]byte{6, 4, 'a', 'b', 3<<2 | 3, 2, 0, 0, 0}, uint8(0)) // an offset of four bytes
	f.Add([]byte{6, 4, 'a', 'b', 1, 3}, uint8(0))                 // from before the start
	f.Add([]byte{6, 4, 'a', 'b', 1, 0}, uint8(0))                 // from itself
	f.Add([]byte{6, 5 << 2, 'a', 'b'}, uint8(0))                  // cut short
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		if got, err := inflateInSteps(snappy.Encode(nil, data), len(data), int(step)+1); err != nil || !bytes.Equal(got, data) {
			t.Fatalf("round trip: %x, %v", got, err)
		}
		size, _ := binary.Uvarint(data)
		if size > 1<<20 {
			return
		}
		got, err := inflateInSteps(data, int(size), int(step)+1)
		want, wantErr := snappy.DecodeStrict(nil, data)
		// An inflater does not look past the end of its output.
		for cut := len(data) - 1; err == nil && wantErr != nil && cut > 0; cut-- {
			want, wantErr = snappy.DecodeStrict(nil, data[:cut])
		}
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %x, %v; want %x, %v", got, err, want, wantErr)
		}
	})
}

// BenchmarkInflate reaches a random place in a random 8 KB page of words.
func BenchmarkInflate(b *testing.B) {
	const size = 8 << 10
	rng := rand.New(rand.NewPCG(1, 1))
	blocks, buffer := make([][]byte, 300), make([]byte, size)
	for i := range blocks {
		blocks[i] = snappy.Encode(nil, prose(rng, size))
	}
	for name, reach := range map[string]func([]byte) ([]byte, error){
		"library": func(block []byte) ([]byte, error) { return snappy.Decode(buffer, block) },
		"inflater": func(block []byte) ([]byte, error) {
			z, _ := newInflater(block, size, &buffer)
			return z.inflate(rng.IntN(size))
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := reach(blocks[rng.IntN(len(blocks))]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
