package delta

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net/url"
	"path"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// A DeletionVector says where to find the deleted rows of a data file.
type DeletionVector struct {
	StorageType    string `json:"storageType"` // i for inline, u for a UUID in the table, p for a path
	PathOrInlineDv string `json:"pathOrInlineDv"`
	Offset         *int32 `json:"offset,omitempty"`
	SizeInBytes    int32  `json:"sizeInBytes"`
	Cardinality    int64  `json:"cardinality"`
}

// ID tells the deletion vectors of one file apart. It is empty for nil.
func (dv *DeletionVector) ID() string {
	switch {
	case dv == nil:
		return ""
	case dv.Offset == nil:
		return dv.StorageType + dv.PathOrInlineDv
	}
	return fmt.Sprintf("%s%s@%d", dv.StorageType, dv.PathOrInlineDv, *dv.Offset)
}

// Deleted returns the positions in a data file's deletion vector, which may be nil.
func (t Table) Deleted(ctx context.Context, file string, dv *DeletionVector) (*roaring.Bitmap, error) {
	if dv == nil {
		return roaring.New(), nil
	}
	damaged := func(err error) error {
		return errs.Corrupt(fmt.Sprintf("the deletion vector of %q", file), "%w", err)
	}
	if dv.SizeInBytes < 0 {
		return nil, damaged(errors.New("its size is negative"))
	}
	var data []byte
	var err error
	if dv.StorageType == "i" {
		if data, err = decodeZ85(dv.PathOrInlineDv); err != nil {
			return nil, damaged(err)
		}
		data = data[:min(len(data), int(dv.SizeInBytes))]
	} else if data, err = t.readStored(ctx, dv); err != nil {
		return nil, fmt.Errorf("reading the deletion vector of %q: %w", file, err)
	}
	rows, err := decodeBitmap(data)
	if err == nil && rows.GetCardinality() != uint64(dv.Cardinality) {
		err = fmt.Errorf("it holds %d rows, and the log says %d", rows.GetCardinality(), dv.Cardinality)
	}
	if err != nil {
		return nil, damaged(err)
	}
	return rows, nil
}

// fileName returns the name of the object that holds a stored deletion vector.
func (t Table) fileName(dv *DeletionVector) (string, error) {
	const encodedUUID = 20
	switch text := dv.PathOrInlineDv; dv.StorageType {
	case "p":
		return t.Resolve(text)
	case "u":
		split := max(len(text)-encodedUUID, 0)
		id, err := decodeZ85(text[split:])
		if err != nil || len(id) != len(uuid.UUID{}) {
			return "", errs.Corrupt("the Delta log", "%q does not end in an encoded UUID", text)
		}
		return t.Resolve(url.PathEscape(path.Join(text[:split], vectorFile(uuid.UUID(id)))))
	}
	return "", lacking("deletion vectors of storage type %q", dv.StorageType)
}

// readStored reads a vector from its file, where it stands between its length
// and its CRC-32, both big-endian.
func (t Table) readStored(ctx context.Context, dv *DeletionVector) ([]byte, error) {
	name, err := t.fileName(dv)
	if err != nil {
		return nil, err
	}
	offset := int64(1) // after the file's version
	if dv.Offset != nil {
		offset = int64(*dv.Offset)
	}
	// The length comes first so that a wrong size allocates nothing.
	length := make([]byte, 4)
	err = t.Store.ReadAt(ctx, name, length, offset)
	if err == nil && binary.BigEndian.Uint32(length) != uint32(dv.SizeInBytes) {
		return nil, errs.Corrupt(name, "no vector of %d bytes starts at offset %d", dv.SizeInBytes, offset)
	}
	var framed []byte
	if err == nil {
		framed = make([]byte, int(dv.SizeInBytes)+4)
		err = t.Store.ReadAt(ctx, name, framed, offset+4)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errs.Corrupt(name, "it ends too soon")
	} else if err != nil {
		return nil, err
	}
	data, sum := framed[:dv.SizeInBytes], framed[dv.SizeInBytes:]
	if crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(sum) {
		return nil, errs.Corrupt(name, "the checksum of the vector at offset %d does not match", offset)
	}
	return data, nil
}

const (
	// portableMagic starts a little-endian vector: a 64-bit count of 32-bit
	// bitmaps, each after the upper half of its positions.
	portableMagic = 1681511377
	// nativeMagic starts the big-endian form of the protocol's own inline
	// example: a 32-bit count of bitmaps, each after its length.
	nativeMagic = 1681511376
)

// decodeBitmap takes vectors of files with fewer than 2³² rows.
func decodeBitmap(data []byte) (_ *roaring.Bitmap, err error) {
	defer func() {
		// roaring reads containers that it then cannot iterate, such as empty ones.
		if recover() != nil {
			err = errors.New("its bitmap is malformed")
		}
	}()
	var count, upper uint64
	switch le, be := binary.LittleEndian, binary.BigEndian; {
	case len(data) >= 12 && le.Uint32(data) == portableMagic:
		if count, data = le.Uint64(data[4:]), data[12:]; len(data) >= 4 {
			upper = uint64(le.Uint32(data))
		}
	case len(data) >= 8 && be.Uint32(data) == nativeMagic:
		count, data = uint64(be.Uint32(data[4:])), data[8:]
	default:
		return nil, errors.New("it does not start with a known magic number")
	}
	rows := roaring.New()
	if count == 0 {
		return rows, nil
	}
	if count > 1 || upper > 0 {
		return nil, errors.New("it holds positions beyond 2^32")
	}
	if _, err := rows.ReadFrom(bytes.NewReader(data[min(4, len(data)):])); err != nil {
		return nil, err
	}
	// Validate would refuse runs that other libraries write, as not the
	// smallest form. What matters here is that the positions ascend.
	checked, last := roaring.New(), int64(-1)
	for row := range roaring.Values(rows) {
		if int64(row) <= last {
			return nil, errors.New("its positions are out of order")
		}
		checked.Add(row)
		last = int64(row)
	}
	return checked, nil
}

const z85Digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

// decodeZ85 turns each five digits of base 85 into four bytes.
func decodeZ85(text string) (data []byte, err error) {
	for ; len(text) >= 5; text = text[5:] {
		var word uint64
		for i := range 5 {
			digit := strings.IndexByte(z85Digits, text[i])
			if word = word*85 + uint64(digit); digit < 0 || word > math.MaxUint32 {
				return nil, fmt.Errorf("%q is not Z85", text[:5])
			}
		}
		data = binary.BigEndian.AppendUint32(data, uint32(word))
	}
	if text != "" {
		return nil, errors.New("its Z85 text is cut short")
	}
	return data, nil
}
