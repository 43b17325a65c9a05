package pqfile

import (
	"bytes"
	"errors"
	"hash/crc32"
	"strings"
	"testing"

	compact "github.com/apache/thrift/lib/go/thrift"
)

// handmadePage has one value, the checksum of "good", and fields that no reader knows.
func handmadePage(t *testing.T, body string) []byte {
	out := compact.NewTMemoryBuffer()
	p, ctx := compact.NewTCompactProtocolConf(out, nil), t.Context()
	begin := func(kind compact.TType, id int16) error { return p.WriteFieldBegin(ctx, "", kind, id) }
	field := func(id int16, value int32) error { return errors.Join(begin(compact.I32, id), p.WriteI32(ctx, value)) }
	err := errors.Join(field(2, 4), field(3, 4), field(4, int32(crc32.ChecksumIEEE([]byte("good")))),
		begin(compact.STRING, 40), p.WriteString(ctx, strings.Repeat("long", 50)),
		begin(compact.LIST, 41), p.WriteListBegin(ctx, compact.DOUBLE, 1), p.WriteDouble(ctx, 1),
		begin(compact.STRUCT, 5), p.WriteStructBegin(ctx, ""), field(1, 1), p.WriteFieldStop(ctx), p.WriteFieldStop(ctx))
	if err != nil {
		t.Fatal(err)
	}
	return append(out.Bytes(), body...)
}

func TestPageStream(t *testing.T) {
	read := func(data []byte, ahead int, snappy bool) ([]byte, error) {
		s := &pageStream{src: bytes.NewReader(data), end: int64(len(data)), ahead: ahead, snappy: snappy, values: 2}
		got := make([]byte, len(data))
		n, err := pageStreams{s}.ReadAt(got, 0)
		return got[:n], err
	}
	good := handmadePage(t, "good")
	two := bytes.Repeat(good, 2)
	for ahead := 1; ahead <= len(two); ahead++ {
		if got, err := read(two, ahead, false); err != nil || !bytes.Equal(got, two) {
			t.Fatalf("%d bytes at a time: got %q, %v", ahead, got, err)
		}
	}
	got, err := read(append(bytes.Clone(good), handmadePage(t, "gold")...), 64, false)
	if err == nil || !strings.Contains(err.Error(), "checksum") || !bytes.Equal(got, good) {
		t.Errorf("a changed page: got %q, %v", got, err)
	}
	if _, err := read(two[:len(two)-1], 64, false); !errors.Is(err, errCut) {
		t.Errorf("a cut page: got %v", err)
	}
	if _, err := read(two, 64, true); err == nil || !strings.Contains(err.Error(), "longer") {
		t.Errorf("a page that Snappy would take for 103 bytes: got %v", err)
	}
}
