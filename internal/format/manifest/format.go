package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/types/schema"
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

// stored is the JSON of a manifest.
type stored struct {
	*Manifest
	Annexed annexed `json:"annexed,omitzero"`
}

// Encode returns the stored form. Of a list that has annexes, that has only what differs from them.
func (m *Manifest) Encode() ([]byte, error) {
	m = new(*m)
	if err := m.checkChanges(); err != nil {
		return nil, err
	}
	for _, l := range m.lists() {
		l.record()
		l.omit()
	}
	body, err := json.Marshal(stored{m, m.annexed})
	checked := fmt.Appendf(nil, " %04d %32s\n%s\n", max(m.Format, Format1), m.ID, body)
	return append(fmt.Appendf(nil, "%s%08x", magic, wire.Checksum(checked)), checked...), err
}

// IDOf returns the ID in the first HeaderSize bytes of a stored manifest.
func IDOf(header []byte) string { return string(header[idFrom : HeaderSize-1]) }

// Decode parses the object of the given name. Its long lists are empty until [Reader.Complete].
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
	body := stored{Manifest: m}
	if err := unmarshal(name, data[HeaderSize:], &body); err != nil {
		return nil, err
	}
	m.annexed = body.Annexed
	if err := m.checkDecoded(); err != nil {
		return nil, errs.Corrupt(name, "%v", err)
	}
	return m, nil
}

// unmarshal parses JSON from the object of the given name.
func unmarshal(name string, data []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	switch err := d.Decode(into); {
	case err == nil:
		return nil
	case unknown(err):
		return errs.Invalid("%s holds something that this release does not know (%v); upgrade Freshet", name, err)
	default:
		return errs.Corrupt(name, "%v", err)
	}
}

// unknown reports whether JSON was refused for a field, or for a part of a table's
// definition, such as a type or a kind of index. Package json has no error value
// for the first.
func unknown(err error) bool {
	return errors.Is(err, errs.ErrInvalid) || err != nil && strings.HasPrefix(err.Error(), "json: unknown field")
}
