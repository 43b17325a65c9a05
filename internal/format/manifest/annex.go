package manifest

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/store"
)

// ErrNoAnnex says that an annex is missing. That is damage, unless the manifest which
// rests on it has expired meanwhile. It matches errs.ErrCorrupt.
var ErrNoAnnex = errs.New(errs.ErrCorrupt, "an annex is missing")

// An annex is an object with changes to one list, perhaps in gzip. It has a line for each, so
// that a reader who seeks one entry need not parse the others:
//
//	freshet-annex <format>
//	<slot> <the entry as JSON, or nothing>
type annex[T comparable] struct {
	blob.File
	sheet *sheet[T]
}

const (
	annexMagic  = "freshet-annex"
	annexFormat = 1
)

// twin returns the second copy of an annex. Every version may rest on the same one, so without
// that a single damaged object would leave nothing to salvage from.
func twin(f blob.File) blob.File {
	f.Name = strings.TrimSuffix(f.Name, ExtAnnex) + extTwin
	return f
}

// putAnnex stores both copies of an annex. It returns the first even with an error.
func putAnnex(ctx context.Context, st store.Store, name string, data []byte) (blob.File, error) {
	f := blob.File{Name: name, Size: int64(len(data)), CRC: wire.Checksum(data)}
	copies := [...]blob.File{f, twin(f)}
	return f, parallel.Requests(ctx, len(copies), func(ctx context.Context, i int) error {
		_, err := blob.UploadFrom(ctx, st, copies[i].Name, bytes.NewReader(data))
		return err
	})
}

// fetchAnnex returns the checked bytes of either copy of an annex.
func fetchAnnex(ctx context.Context, st store.Store, f blob.File) ([]byte, error) {
	pool := &blob.Pool{Store: st, Missing: func(_ context.Context, name string) error {
		return errs.New(ErrNoAnnex, "%w", errs.Corrupt(name, "it is missing"))
	}}
	data, err := pool.Fetch(ctx, f)
	if !errors.Is(err, errs.ErrCorrupt) {
		return data, err
	}
	data, twinErr := pool.Fetch(ctx, twin(f))
	if errors.Is(twinErr, errs.ErrCorrupt) {
		return nil, err
	}
	return data, twinErr
}

func encodeAnnex[T comparable](changes []change[T]) ([]byte, error) {
	data := fmt.Appendf(nil, "%s %d\n", annexMagic, annexFormat)
	for _, c := range changes {
		data = append(strconv.AppendUint(data, c.Slot, 10), ' ')
		if !c.empties() {
			entry, err := json.Marshal(c.Entry)
			if err != nil {
				return nil, err
			}
			data = append(data, entry...)
		}
		data = append(data, '\n')
	}
	// Tables are large, alike, and rewritten often. The other lists are better left quick to search.
	if _, tables := any(changes).([]change[*Table]); tables {
		return pack(data)
	}
	return data, nil
}

// decodeAnnex splits the object of the given name into its changes. An entry that lacks the wanted text counts as none.
func decodeAnnex[T comparable](name string, data, wanted []byte) (*sheet[T], error) {
	data, err := unpack(data)
	if err != nil {
		return nil, errs.Corrupt(name, "%v", err)
	}
	header, data, _ := bytes.Cut(data, []byte("\n"))
	var format int
	if _, err := fmt.Sscanf(string(header), annexMagic+" %d", &format); err != nil {
		return nil, errs.Corrupt(name, "it has no format version")
	}
	if format > annexFormat {
		return nil, errs.NewerFormat(name, format, annexFormat)
	}
	lines := bytes.Count(data, []byte("\n"))
	s := &sheet[T]{changes: make([]change[T], 0, lines), unparsed: map[int][]byte{}}
	for line := range bytes.Lines(data) {
		number, entry, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		slot, err := strconv.ParseUint(string(number), 10, 64)
		if err != nil {
			return nil, errs.Corrupt(name, "%v", err)
		}
		if len(entry) > 0 && bytes.Contains(entry, wanted) {
			s.unparsed[len(s.changes)] = entry
		}
		s.changes = append(s.changes, change[T]{Slot: slot})
	}
	if !sound(s.changes) {
		return nil, errs.Corrupt(name, "its slots are out of order")
	}
	return s, nil
}

func pack(data []byte) ([]byte, error) {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // fails only for a wrong level
	_, err := w.Write(data)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// unpack undoes pack, and returns any other data as it is.
func unpack(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return data, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
