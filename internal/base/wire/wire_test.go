package wire

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"
)

func TestChecksumIsCRC32C(t *testing.T) {
	const want = 0xe3069283 // the standard check value
	if whole, parts := Checksum([]byte("123456789")), Update(Checksum([]byte("1234")), []byte("56789")); whole != want || parts != want {
		t.Errorf("got %x and %x, want %x", whole, parts, want)
	}
}

func TestRoundTripAndEveryTruncation(t *testing.T) {
	p := AppendInt(AppendInt(nil, uint64(math.MaxUint64)), uint32(math.MaxUint32))
	p = AppendBytes(AppendInt(binary.AppendVarint(p, math.MinInt64), 300), "text")
	for n := range len(p) + 1 {
		r := NewReader(p[:n])
		same := r.Uint64() == math.MaxUint64 && r.Uint32() == math.MaxUint32 && r.Int64() == math.MinInt64 && r.Int() == 300 && string(r.Bytes()) == "text"
		if whole := n == len(p); same != whole || (r.Err() == nil) != whole || r.Len() != 0 {
			t.Errorf("%d bytes of %d: same %v, error %v, %d left", n, len(p), same, r.Err(), r.Len())
		}
	}
}

func TestOutOfRangeFailsForGood(t *testing.T) {
	for name, c := range map[string]struct {
		data []byte
		read func(*Reader) int
	}{
		"uint32":   {AppendInt(nil, uint64(1<<32)), func(r *Reader) int { return int(r.Uint32()) }},
		"int":      {AppendInt(nil, uint64(1<<62)), (*Reader).Int},
		"count":    {AppendInt(nil, 2), (*Reader).Count},
		"bytes":    {AppendInt(nil, 2), func(r *Reader) int { return len(r.Bytes()) }},
		"overlong": {bytes.Repeat([]byte{0xff}, 10), (*Reader).Int},
	} {
		r := NewReader(append(c.data, 1))
		if got := c.read(r); got != 0 || r.Err() == nil || r.Int() != 0 {
			t.Errorf("%s: got %d, %v", name, got, r.Err())
		}
	}
}

func TestBytesCannotGrowIntoWhatFollows(t *testing.T) {
	if p := NewReader(append(AppendBytes(nil, "ab"), 7)).Bytes(); cap(p) != 2 {
		t.Errorf("the capacity is %d", cap(p))
	}
}
