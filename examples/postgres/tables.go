package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/jackc/pglogrepl"

	"github.com/freshet-db/freshet"
)

// A table is a mirrored one, as the changes so far leave it, committed or not.
type table struct {
	*freshet.Table
	columns []column // of the source's tuples, once a relation message has said
}

type column struct {
	name   string
	key    bool
	decode decoder
}

// idFormat makes a column's SourceIDKey from the OID of its table and its attnum, which no rename
// changes. So the stored schemas are all that a mirror needs to know its tables again.
const idFormat = "%d.%d"

func sourceOf(f arrow.Field) (oid uint32, attnum int16, err error) {
	id, _ := f.Metadata.GetValue(freshet.SourceIDKey)
	_, err = fmt.Sscanf(id, idFormat, &oid, &attnum)
	return oid, attnum, err
}

func (m *mirror) findTables() error {
	m.tables = map[uint32]*table{}
	for _, name := range m.db.Tables() {
		t, err := m.db.Table(name)
		if err != nil {
			return err
		}
		oid, _, err := sourceOf(t.Schema().Field(0))
		if err != nil {
			return errNoMirror
		}
		m.tables[oid] = &table{Table: t}
	}
	return nil
}

// relation follows a message that comes before a table's first row, and again if it may have changed.
func (m *mirror) relation(ctx context.Context, rel *pglogrepl.RelationMessage) error {
	if err := m.awaitVisible(ctx, m.xid); err != nil {
		return err
	}
	src, err := m.describe(ctx, rel.RelationID)
	switch {
	case err != nil:
		return err
	case src == nil:
		return m.drop(ctx, rel.RelationID)
	case src.listed && m.tables[rel.RelationID] == nil:
		return lost("table %q was added to the publication, which does not send the rows that it had", rel.RelationName)
	}
	return m.define(ctx, rel, src)
}

// define creates or alters a table to suit a message, at this point among the rows.
func (m *mirror) define(ctx context.Context, rel *pglogrepl.RelationMessage, src *source) error {
	name := strings.TrimPrefix(rel.Namespace+"."+rel.RelationName, "public.")
	t, stored := &table{}, map[int16]string{}
	if old := m.tables[rel.RelationID]; old != nil {
		t.Table = old.Table
		for _, f := range t.Schema().Fields() {
			_, attnum, _ := sourceOf(f)
			stored[attnum] = f.Name
		}
	}
	spec, columns, err := specOf(rel, src, stored)
	if err != nil {
		return fmt.Errorf("table %q: %w", name, err)
	}
	if err := m.vacate(ctx, name, rel.RelationID); err != nil {
		return err
	}
	err = m.write(ctx, func(b *freshet.Batch) {
		if t.Table == nil {
			t.Table = b.CreateTable(m.db, name, spec)
		} else {
			t.Table = b.Alter(t.Table, freshet.RenameTable(name), freshet.Conform(spec))
		}
	})
	if errors.Is(err, freshet.ErrConflict) {
		return lost("%w", err)
	} else if err != nil {
		return err
	}
	for _, want := range spec.Schema.Fields() {
		// Conform is content with a wider column, but the source has rounded its values.
		if have, _ := t.Schema().FieldsByName(want.Name); !arrow.TypeEqual(have[0].Type, want.Type) && !arrow.IsInteger(have[0].Type.ID()) {
			return lost("table %q: column %q has changed from %s to %s", name, want.Name, have[0].Type, want.Type)
		}
	}
	t.columns, m.tables[rel.RelationID] = columns, t
	return nil
}

// specOf returns the table that a message describes. Stored has the names of its columns so far.
func specOf(rel *pglogrepl.RelationMessage, src *source, stored map[int16]string) (spec freshet.TableSpec, columns []column, err error) {
	attributes, err := identify(rel.Columns, src.attributes, stored)
	if err != nil {
		return spec, nil, err
	}
	var fields []arrow.Field
	spec.Defaults = row{}
	for i, c := range rel.Columns {
		a := attributes[i]
		f, decode := typeOf(c.DataType, c.TypeModifier, a.Dimensions)
		f.Name = c.Name
		f.Metadata = arrow.NewMetadata(append(f.Metadata.Keys(), freshet.SourceIDKey), append(f.Metadata.Values(), fmt.Sprintf(idFormat, rel.RelationID, a.Number)))
		fields, columns = append(fields, f), append(columns, column{c.Name, a.Key, decode})
		if a.Key {
			spec.Key = append(spec.Key, c.Name)
		} else if c.Flags&1 != 0 && rel.ReplicaIdentity != 'f' { // FULL flags every column
			return spec, nil, lost("column %q has left the key", c.Name)
		}
		// The rows that were there before a column show its default, and are not sent again.
		switch _, known := stored[a.Number]; {
		case known || len(stored) == 0:
		case a.Missing != nil:
			if spec.Defaults[c.Name], err = decode(*a.Missing); err != nil {
				return spec, nil, fmt.Errorf("the default of column %q: %w", c.Name, err)
			}
		case a.Filled && src.rewritten:
			return spec, nil, lost("column %q is new, and a rewrite of the table may have given it values that were not sent", c.Name)
		}
	}
	if len(spec.Key) == 0 {
		return spec, nil, errors.New("it has no primary key, or a deferrable one; give it a key, or leave it out of the publication")
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	return spec, columns, nil
}

// vacate frees a name for a table. No message tells that its holder was dropped, and one that was
// renamed says so only with its next row.
func (m *mirror) vacate(ctx context.Context, name string, heir uint32) error {
	for oid, t := range m.tables {
		if oid == heir || t.Name() != name {
			continue
		}
		src, err := m.describe(ctx, oid)
		if err != nil {
			return err
		}
		if src == nil {
			return m.drop(ctx, oid)
		}
		return m.write(ctx, func(b *freshet.Batch) {
			t.Table = b.Alter(t.Table, freshet.RenameTable(fmt.Sprintf("%s.%d", name, oid)))
		})
	}
	return nil
}

func (m *mirror) drop(ctx context.Context, oid uint32) error {
	t := m.tables[oid]
	if t == nil {
		return nil
	}
	delete(m.tables, oid)
	return m.write(ctx, func(b *freshet.Batch) { b.DropTable(t.Table) })
}
