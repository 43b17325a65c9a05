package genfile

import (
	"bytes"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// Deletions is a deletion vector within an object that holds several.
type Deletions struct {
	File blob.File   `json:"file"`
	At   blob.Extent `json:"at"`
	Rows int         `json:"rows"`
}

// WriteVectors stores a deletion vector for each of some sets in one object. It asks for the
// bits of one at a time. Where a set is nil, so is the result, and if all are, nothing is stored.
func WriteVectors[S any](ctx context.Context, st store.Store, name string, sets []*S, bits func(*S) []uint64) ([]*Deletions, error) {
	stored := make([]*Deletions, len(sets))
	if !slices.ContainsFunc(sets, func(set *S) bool { return set != nil }) {
		return stored, nil
	}
	file, err := blob.Upload(ctx, st, name, func(w *blob.Writer) error {
		for i, set := range sets {
			if set == nil {
				continue
			}
			data, count, err := encodeVector(bits(set))
			if err != nil {
				return err
			}
			stored[i] = &Deletions{Rows: count}
			if stored[i].At, err = w.Section(data); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, d := range stored {
		if d != nil {
			d.File = file
		}
	}
	return stored, nil
}

// encodeVector returns the positions of the bits that are set, as a format version and a roaring
// bitmap, and their number. The bitmap has no run containers, which take quadratic time to validate.
func encodeVector(dead []uint64) (data []byte, count int, err error) {
	bitmap := roaring.FromDense(dead, false)
	size := int(bitmap.GetSerializedSizeInBytes())
	out := bytes.NewBuffer(wire.AppendInt(wire.AppendInt(nil, formatVersion), size))
	out.Grow(size) // at once, since it may be megabytes
	_, err = bitmap.WriteTo(out)
	return out.Bytes(), int(bitmap.GetCardinality()), err
}

// ParseVector returns a deletion vector that has dead out of rows positions. It refers to data.
func ParseVector(name string, data []byte, rows, dead int) (*roaring.Bitmap, error) {
	r := wire.NewReader(data)
	if v := r.Int(); v > formatVersion {
		return nil, errs.NewerFormat(name, v, formatVersion)
	}
	bitmap := roaring.New()
	_, err := bitmap.FromBuffer(r.Bytes())
	if err != nil || bitmap.HasRunCompression() || bitmap.Validate() != nil || bitmap.IsEmpty() || int(bitmap.Maximum()) >= rows {
		return nil, errs.Corrupt(name, "a deletion vector is malformed")
	}
	if count := int(bitmap.GetCardinality()); count != dead {
		return nil, errs.Corrupt(name, "a deletion vector has %d rows where %d were recorded", count, dead)
	}
	return bitmap, nil
}

// DecodeDeletions is ParseVector for the mask of the other positions, which does not refer to data.
func DecodeDeletions(name string, data []byte, rows, dead int) (*mask.Mask, error) {
	bitmap, err := ParseVector(name, data, rows, dead)
	if err != nil {
		return nil, err
	}
	return mask.FromDead(rows, bitmap.ToDense()), nil
}
