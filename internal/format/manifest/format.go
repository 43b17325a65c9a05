package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/store"
)

// The formats of a database. A release of format 1 ignores the fields that it does
// not know, so it would drop them and collect the files that they name. Hence
// nothing may ever be added to format 1: whatever is new calls Require first.
const (
	Format1 = 1
	Format2 = 2

	// NewestFormat is that of a new database, and of one that has been upgraded.
	NewestFormat = Format2
)

// Require returns nil if the content has at least a format, and otherwise an
// error that names the feature which needs it, and the way to get it.
func (c *Content) Require(format int, feature string) error {
	if c.Format >= format {
		return nil
	}
	return errs.Invalid("%s needs format %d, and the database has format %d: run freshet upgrade, or call DB.Upgrade", feature, format, c.Format)
}

// Admit is Require for whatever a table's definition needs, given its last one.
func (c *Content) Admit(def, last *schema.Table) error {
	if feature, beyond := def.BeyondFormat1(last); beyond {
		return c.Require(Format2, feature)
	}
	return nil
}

// A stored manifest is a line of fixed length, then JSON. The checksum covers
// all that follows it:
//
//	freshet-manifest <crc> <format> <id>
const (
	magic       = "freshet-manifest "
	checkedFrom = len(magic) + 8
	idFrom      = checkedFrom + 1 + 4 + 1

	// HeaderSize is the length of that line.
	HeaderSize = idFrom + 32 + 1
)

// Encode returns the stored form.
func (m *Manifest) Encode() ([]byte, error) {
	body, err := json.Marshal(m)
	checked := fmt.Appendf(nil, " %04d %32s\n%s\n", max(m.Format, Format1), m.ID, body)
	return append(fmt.Appendf(nil, "%s%08x", magic, wire.Checksum(checked)), checked...), errors.Join(err, m.check())
}

// Read returns the manifest that an object holds.
func Read(ctx context.Context, st store.Store, name string) (*Manifest, error) {
	data, err := st.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return Decode(name, data)
}

// IDOf returns the ID in the first HeaderSize bytes of a stored manifest.
func IDOf(header []byte) string { return string(header[idFrom : HeaderSize-1]) }

// Decode parses the object of the given name.
//
// What a later release wrote is errs.ErrInvalid, never errs.ErrCorrupt: salvage
// and collection go past damage, and must not go past that.
func Decode(name string, data []byte) (*Manifest, error) {
	if len(data) < HeaderSize || !bytes.HasPrefix(data, fmt.Appendf(nil, "%s%08x", magic, wire.Checksum(data[checkedFrom:]))) {
		return nil, errs.Corrupt(name, "it fails its checksum")
	}
	m := &Manifest{ID: IDOf(data)}
	if _, err := fmt.Sscanf(string(data[checkedFrom:idFrom]), "%d", &m.Format); err != nil || m.Format < Format1 {
		return nil, errs.Corrupt(name, "it has no format version")
	}
	if m.Format > NewestFormat {
		return nil, errs.NewerFormat(name, m.Format, NewestFormat)
	}
	body := json.NewDecoder(bytes.NewReader(data[HeaderSize:]))
	body.DisallowUnknownFields()
	err := body.Decode(m)
	if unknown(err) {
		return nil, errs.Invalid("%s holds something that this release does not know (%v); upgrade Freshet", name, err)
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, errs.Corrupt(name, "%v", err)
	}
	return m, nil
}

// unknown reports whether JSON was refused for a field, or for a part of a table's
// definition, such as a type or a kind of index. Package json has no error value
// for the first.
func unknown(err error) bool {
	return errors.Is(err, errs.ErrInvalid) || err != nil && strings.HasPrefix(err.Error(), "json: unknown field")
}
