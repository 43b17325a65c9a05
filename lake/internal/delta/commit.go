package delta

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/retry"
	"github.com/freshet-db/freshet/store"
)

// A Commit is one attempt to make a version. Its files are named after that
// version and serve no other attempt, which is how sweep knows debris without a clock.
type Commit struct {
	Version int64
	Actions []Action

	id      uuid.UUID
	vectors []byte // the file of its deletion vectors
}

// NewCommit starts an attempt.
func NewCommit(version int64) *Commit { return &Commit{Version: version, id: newID(version)} }

// newID returns a UUID of version 8, whose layout is free: 48 bits of the table's
// version, then random ones.
func newID(version int64) uuid.UUID {
	id := uuid.New()
	copy(id[:6], binary.BigEndian.AppendUint64(nil, uint64(version))[2:])
	id[6] = 0x80 | id[6]&0x0F
	return id
}

// NewFile returns a name for a data file.
func (c *Commit) NewFile() string { return "part-" + newID(c.Version).String() + ".zstd.parquet" }

func vectorFile(id uuid.UUID) string { return "deletion_vector_" + id.String() + ".bin" }

// NewVector adds a deletion vector to the commit's file of them.
func (c *Commit) NewVector(rows *roaring.Bitmap) (*DeletionVector, error) {
	rows.RunOptimize()
	bitmap, err := roaring64.Roaring32AsRoaring64(rows).ToBytes()
	if err != nil {
		return nil, err
	}
	data := append(binary.LittleEndian.AppendUint32(nil, portableMagic), bitmap...)
	if c.vectors == nil {
		c.vectors = []byte{1} // the file's version
	}
	offset := len(c.vectors)
	if offset+len(data) > math.MaxInt32 {
		return nil, errs.Invalid("the deletion vectors of one commit exceed 2 GiB; compact the table first")
	}
	c.vectors = append(binary.BigEndian.AppendUint32(c.vectors, uint32(len(data))), data...)
	c.vectors = binary.BigEndian.AppendUint32(c.vectors, crc32.ChecksumIEEE(data))
	return &DeletionVector{
		StorageType: "u", PathOrInlineDv: encodeZ85(c.id[:]),
		Offset: new(int32(offset)), SizeInBytes: int32(len(data)), Cardinality: int64(rows.GetCardinality()),
	}, nil
}

func encodeZ85(data []byte) string {
	text := make([]byte, len(data)/4*5)
	for i := range len(data) / 4 {
		word := binary.BigEndian.Uint32(data[4*i:])
		for digit := 4; digit >= 0; digit-- {
			text[5*i+digit], word = z85Digits[word%85], word/85
		}
	}
	return string(text)
}

// ErrOvertaken says that another writer has made the version.
var ErrOvertaken = errs.New(errs.ErrConflict, "another writer keeps committing to the Delta table")

// Commit makes a version, whose data files must be stored already. After an error
// it is not made, unless that matches errs.ErrUnknownOutcome.
func (t Table) Commit(ctx context.Context, c *Commit) error {
	// The id makes the bytes of each attempt its own.
	info := object{"timestamp": time.Now().UnixMilli(), "operation": "PUBLISH", "operationParameters": object{}, "engineInfo": "Freshet", "txnId": c.id}
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	err := encoder.Encode(object{"commitInfo": info})
	for _, a := range c.Actions {
		err = errors.Join(err, encoder.Encode(a))
	}
	if err == nil && c.vectors != nil {
		err = t.Store.Create(ctx, vectorFile(c.id), c.vectors)
	}
	if err != nil {
		return err
	}
	if err := t.claim(ctx, CommitName(c.Version), lines.Bytes()); err != nil {
		return err
	}
	return t.confirm(ctx, c.Version)
}

// confirm makes sure that a commit is in the history that readers replay. Trimming
// frees the names below a checkpoint, so a writer that has stalled can take one.
// Whether it did, or others were merely quick to build on it, cannot be told.
func (t Table) confirm(ctx context.Context, version int64) error {
	objects, err := t.Store.List(ctx, LogDir)
	if err == nil && readListing(objects).checkpointVersion > version {
		err = ErrOvertaken
	}
	if err != nil {
		return errs.New(errs.ErrUnknownOutcome, "%s may or may not have been committed: %w", CommitName(version), err)
	}
	return nil
}

// claim creates an object, and finds out whose it is if no reply says so. A
// request that failed may still land, so only the object's bytes can tell.
func (t Table) claim(ctx context.Context, name string, data []byte) error {
	const attempts = 4
	for attempt := 0; ; attempt++ {
		err := t.Store.Create(ctx, name, data)
		if err == nil {
			return nil
		}
		switch stored, readErr := t.Store.Get(ctx, name); {
		case readErr == nil && bytes.Equal(stored, data):
			return nil
		case readErr == nil:
			return ErrOvertaken
		case errors.Is(err, store.ErrExist):
			err = readErr
		}
		if attempt+1 == attempts || retry.Wait(ctx, attempt, 10*time.Millisecond, time.Second) != nil {
			return errs.New(errs.ErrUnknownOutcome, "%s may or may not have been committed: %w", name, err)
		}
	}
}
