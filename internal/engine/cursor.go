package engine

import (
	"context"
	"encoding/base64"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/snapshot/read"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// A cursor is a mark in one table's history, as text: the format version, a hash
// of the lineage and the table, the schema version, the mark, any cutoff, and a checksum.
const cursorFormat = 1

// history tells a table apart from those of other names, branches and copies.
func history(s *snapshot.State, table int) uint64 {
	return xxhash.Sum64String(s.Manifest.Lineage) ^ s.Tables[table].ID
}

// Cursor returns the cursor of a table in a state, under a cutoff.
func Cursor(s *snapshot.State, table int, cutoff schema.Cutoff) string {
	p := wire.AppendInt(wire.AppendInt(nil, cursorFormat), history(s, table))
	p = wire.AppendInt(p, s.Tables[table].Def.Version)
	p = wire.AppendInt(wire.AppendInt(p, s.Mark(table).Rows), s.Mark(table).Deletes)
	if cutoff.Field != 0 {
		p = binary.AppendVarint(wire.AppendInt(p, cutoff.Field), cutoff.Ticks)
	}
	return base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(p, wire.Checksum(p)))
}

// ParseCursor returns the position of a cursor of a table, or nil for the empty one.
func ParseCursor(s *snapshot.State, table int, cursor string) (*read.Position, error) {
	if cursor == "" {
		return nil, nil
	}
	p, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || len(p) < 4 || wire.Checksum(p[:len(p)-4]) != binary.LittleEndian.Uint32(p[len(p)-4:]) {
		return nil, errs.Invalid("%.60q is not a cursor", cursor)
	}
	r := wire.NewReader(p[:len(p)-4])
	if v := r.Int(); v > cursorFormat {
		return nil, errs.NewerFormat("the cursor", v, cursorFormat)
	}
	if r.Uint64() != history(s, table) {
		return nil, errs.New(errs.ErrExpired, "the cursor is of another table, branch or copy than this %q; start again without one", s.Tables[table].Def.Name)
	}
	// A copy would lack the default, or keep the old column's values, and no change would tell it.
	def, version := s.Tables[table].Def, r.Uint32()
	if name, ok := def.FilledSince(version); ok {
		return nil, errs.New(errs.ErrExpired, "column %q has been added with a default since the cursor; start again without one", name)
	}
	if name, ok := def.Reused(version); ok {
		return nil, errs.New(errs.ErrExpired, "the name %q has gone to another column since the cursor; start again without one", name)
	}
	at := &read.Position{Mark: manifest.Mark{Rows: r.Uint64(), Deletes: r.Uint64()}, Version: version}
	if r.Len() > 0 {
		at.Cutoff = schema.Cutoff{Field: r.Uint32(), Ticks: r.Int64()}
	}
	return at, r.Err()
}

// Behind reports whether a table in a state lacks a write or an alteration that a position has.
func Behind(s *snapshot.State, table int, p *read.Position) bool {
	mark := s.Mark(table)
	//mutant:cursor-behind-rows-only
	lacksWrites := mark.Rows < p.Rows || mark.Deletes < p.Deletes
	return lacksWrites || s.Tables[table].Def.Version < p.Version
}

// AwaitChanges returns a state, which the caller releases, that is not behind a
// cursor of a table. With wait, it is ahead of it.
func (e *Engine) AwaitChanges(ctx context.Context, ref snapshot.TableRef, cursor string, wait bool) (*snapshot.State, error) {
	for refreshed := false; ; {
		published := e.published.Next()
		s, err := e.Acquire()
		if err != nil {
			return nil, err
		}
		var since *read.Position
		at, err := ref.In(s.Layout)
		if err == nil {
			since, err = ParseCursor(s, at, cursor)
		}
		if err != nil {
			s.Release()
			return nil, err
		}
		if since == nil {
			since = new(read.Position)
		}
		mark, behind := s.Mark(at), Behind(s, at, since)
		//mutant:feed-waits-for-nothing
		if !behind && (!wait || mark != since.Mark) {
			return s, nil
		}
		s.Release()
		switch {
		case behind && refreshed:
			return nil, errs.New(errs.ErrExpired, "the cursor is ahead of table %q, which has lost writes or been restored; start again without one", ref.Name)
		case behind: // the cursor may be from a handle that has seen more
			refreshed, err = true, e.Refresh(ctx)
		default:
			select {
			case <-published:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return nil, err
		}
	}
}
