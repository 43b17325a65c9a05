package scan

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
)

// A cursor is the sort key of the last row of a page, so it needs no state and does not care where
// rows are stored. In base64 it has a version, the identity of its query, that key, and a checksum.
const (
	cursorVersion = 1
	identityBytes = 8
)

// An identity tells one sorted query from another: its table, its order and its filter.
type identity [identityBytes]byte

func identify(table string, o ordering, f *Filter) identity {
	h := sha256.New()
	fmt.Fprintf(h, "%q", table)
	for _, t := range o {
		fmt.Fprintf(h, "%q %q %t %d", t.SQL(), t.Field.Type.Fingerprint(), t.descending, t.nullFlag)
	}
	f.unwrap().Identify(h)
	return identity(h.Sum(nil))
}

func (id identity) cursor(key string) string {
	data := append(append([]byte{cursorVersion}, id[:]...), key...)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, wire.Checksum(data)))
}

// key returns that of a cursor.
func (id identity) key(cursor string) (string, error) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(cursor)
	end := len(data) - 4
	switch {
	case err != nil || end <= 1+identityBytes || binary.BigEndian.Uint32(data[end:]) != wire.Checksum(data[:end]):
		return "", errDamagedCursor
	case data[0] != cursorVersion:
		return "", errs.NewerFormat("the cursor", int(data[0]), cursorVersion)
	case !bytes.HasPrefix(data[1:], id[:]):
		return "", errs.Invalid("the cursor is from another query: the table, the sort, the filter and its arguments must be those of its page")
	}
	return string(data[1+identityBytes : end]), nil
}

var errDamagedCursor = errs.Invalid("the cursor is damaged")
