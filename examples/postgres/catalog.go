package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
)

// A catalog asks the source about its tables. Beware: it answers as of now, which may be long after
// the message in hand. During the copy it answers as of the snapshot, except on what is published.
type catalog struct {
	sql         *pgx.Conn
	publication string
}

// A source is a table in the catalog.
type source struct {
	schema, name string
	partitioned  bool
	rewritten    bool        // at any time, which erases each attribute's Missing
	listed       bool        // by name in the publication, so not there from its birth
	attributes   []attribute // by number, without the generated ones, which are not sent
}

// An attribute is a column in the catalog. A dropped one stays there, without its name and type.
type attribute struct {
	Number     int16
	Name       string
	Type       uint32
	Modifier   int32
	Dimensions int32
	Dropped    bool
	Key        bool
	Filled     bool    // it has a default, or for another reason is unlikely to start as NULL
	Missing    *string // what it shows in the rows that are older than it
}

// awaitVisible returns once the catalog shows a transaction of the stream, and any change to the
// publication. The server sends a commit as soon as it is logged, but shows it only later: after a
// synchronous standby has answered, if there is one. Its locks go last.
func (c catalog) awaitVisible(ctx context.Context, xid uint32) error {
	for tries := 0; ; tries++ {
		var held bool
		err := c.sql.QueryRow(ctx, `
			SELECT EXISTS (SELECT FROM pg_locks WHERE transactionid = $1 AND mode = 'ExclusiveLock'
				OR classid = 'pg_publication'::regclass AND mode = 'AccessExclusiveLock'
					AND objid = (SELECT oid FROM pg_publication WHERE pubname = $2))`, xid, c.publication).Scan(&held)
		if err != nil || !held {
			return err
		}
		if tries == 0 {
			slog.Info("waiting for the server to finish a transaction")
		}
		time.Sleep(min(time.Duration(tries+1)*time.Millisecond, heartbeat))
	}
}

// checkStandbys makes sure that no commit waits for the mirror, which may be waiting for that commit.
func (c catalog) checkStandbys(ctx context.Context) error {
	var all bool
	err := c.sql.QueryRow(ctx, `SELECT current_setting('synchronous_standby_names') LIKE '%*%'`).Scan(&all)
	if err == nil && all {
		return errors.New("the * in synchronous_standby_names would match the mirror, and stall the server's commits; name the standbys")
	}
	return err
}

// describe returns a table, or nil if the publication no longer has it.
func (c catalog) describe(ctx context.Context, oid uint32) (*source, error) {
	var s source
	err := c.sql.QueryRow(ctx, `
		SELECT nspname, relname, relkind = 'p', relfilenode <> c.oid,
			EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid AND pubname::text = $2)
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = $1 AND c.oid IN (SELECT relid FROM pg_get_publication_tables($2))`,
		oid, c.publication).Scan(&s.schema, &s.name, &s.partitioned, &s.rewritten, &s.listed)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	rows, _ := c.sql.Query(ctx, `
		SELECT attnum, attname, atttypid, atttypmod, attndims::int, attisdropped,
			coalesce(attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]), false),
			NOT attisdropped AND (atthasdef OR attnotnull),
			CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END
		FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		LEFT JOIN pg_index ON indrelid = attrelid AND indimmediate AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
		WHERE attrelid = $1 AND attnum > 0 AND attgenerated = '' ORDER BY attnum`, oid)
	s.attributes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[attribute])
	if err == nil && len(s.attributes) == 0 {
		return nil, nil // dropped just now
	}
	return &s, err
}

// identify finds the attribute behind each column of a message, which gives only names. Stored has
// the names that the mirror knows.
//
// Columns come in the order of their numbers, and no number is used twice. So the message has
// the first so many attributes, less those that were dropped by then. Only that is in doubt:
// whether each drop came before the message or after. The reading that agrees best wins, by names
// or else by types, and a tie is an error.
func identify(columns []*pglogrepl.RelationMessageColumn, attributes []attribute, stored map[int16]string) ([]attribute, error) {
	type reading struct {
		attributes []attribute
		agree      int
		tied       bool
	}
	var newest int16
	for number := range stored {
		newest = max(newest, number)
	}
	best := make([]*reading, len(columns)+1) // of the first n columns, by the attributes so far
	best[0] = &reading{}
	for _, a := range attributes {
		name, known := stored[a.Number]
		if a.Dropped && !known && a.Number < newest {
			continue // long gone
		}
		for n := len(columns); n >= 0; n-- {
			if later := n == len(columns) && !known; !a.Dropped && !later {
				best[n] = nil // it cannot be passed over
			}
			if n == 0 || best[n-1] == nil {
				continue
			}
			with := *best[n-1]
			with.attributes = append(slices.Clip(with.attributes), a)
			if c := columns[n-1]; c.Name == name || c.Name == a.Name {
				with.agree += 2
			} else if a.Dropped || c.DataType == a.Type {
				with.agree++
			}
			if best[n] == nil || with.agree > best[n].agree {
				best[n] = &with
			} else if with.agree == best[n].agree {
				best[n].tied = true
			}
		}
	}
	if r := best[len(columns)]; r != nil && !r.tied {
		return r.attributes, nil
	}
	return nil, lost("columns were dropped and added, and the stream does not tell which are which")
}

// published returns the OIDs of the publication's tables.
func (c catalog) published(ctx context.Context) ([]uint32, error) {
	rows, _ := c.sql.Query(ctx, `SELECT oid FROM pg_class WHERE oid IN (SELECT relid FROM pg_get_publication_tables($1)) ORDER BY oid`, c.publication)
	return pgx.CollectRows(rows, pgx.RowTo[uint32])
}

func (c catalog) checkPublication(ctx context.Context) error {
	var whole bool
	err := c.sql.QueryRow(ctx, `
		SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate
			AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND (prqual IS NOT NULL OR prattrs IS NOT NULL))
		FROM pg_publication p WHERE pubname = $1`, c.publication).Scan(&whole)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return fmt.Errorf("there is no publication %q; make it with CREATE PUBLICATION, or name another with -publication", c.publication)
	case err == nil && !whole:
		return fmt.Errorf("publication %q leaves out some operations, rows or columns; use one of whole tables", c.publication)
	}
	return err
}

// checkSlot makes sure that a slot has all that follows an offset. If asked to start too early,
// the server would start later without a word.
func (c catalog) checkSlot(ctx context.Context, slot string, offset pglogrepl.LSN) error {
	var ok bool
	err := c.sql.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn <= $2::text::pg_lsn AND wal_status <> 'lost')`,
		slot, offset.String()).Scan(&ok)
	if err == nil && !ok {
		return lost("the server has no slot %s with the changes since %s", slot, offset)
	}
	return err
}

var errChanged = errors.New("a table was renamed, rewritten or dropped during the copy; run again")

// checkUnchanged makes sure that a name and its file are still as the snapshot has them.
// A table that was rewritten or truncated since looks empty in it.
func (c catalog) checkUnchanged(ctx context.Context, oid uint32, name string) error {
	var ok bool
	err := c.sql.QueryRow(ctx, `SELECT relfilenode = coalesce(pg_relation_filenode($2::text::regclass), 0) FROM pg_class WHERE oid = $1`, oid, name).Scan(&ok)
	if err == nil && !ok {
		return errChanged
	}
	return err
}
