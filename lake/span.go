package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/mask"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/rowid"
	"github.com/freshet-db/freshet/lake/internal/delta"
)

// This file matches a mirror's files with the sources of its table.
//
// A row id never changes its row, and within a range of ids the stored rows and
// the live rows only ever get fewer. So a range and a count name a set of rows,
// whichever source has them now. Only expiry can make a stored row live again:
// a longer one, or an earlier clock.

// A span is the rows that one file stands for: a generation, or what a memtable
// gained between two publishes.
type span struct {
	ids      rowid.Range
	source   int
	from, to int        // positions
	live     *mask.Mask // of the source
}

// A fileTag is what the log says of a file.
type fileTag struct {
	ids    rowid.Range
	stored int // rows of its span when it was written
	held   int // rows in the file: all of those, or the live ones
	live   int
}

const (
	tagRows   = "freshet.rows"
	tagFormat = "ids %d-%d, stored %d, held %d, live %d"
)

func (t fileTag) encode() map[string]string {
	return map[string]string{tagRows: fmt.Sprintf(tagFormat, t.ids.First, t.ids.End, t.stored, t.held, t.live)}
}

func tagOf(f delta.File) (t fileTag, err error) {
	_, err = fmt.Sscanf(f.Tags[tagRows], tagFormat, &t.ids.First, &t.ids.End, &t.stored, &t.held, &t.live)
	dead := 0
	if f.DeletionVector != nil {
		dead = int(f.DeletionVector.Cardinality)
	}
	if err != nil || dead != t.held-t.live {
		return t, errs.New(errs.ErrConflict, "another writer has changed the mirror, at %q; choose an empty folder", f.Name)
	}
	return t, nil
}

// A pendingFile is in the commit, and not yet in the store.
type pendingFile struct {
	span
	tag fileTag
	add *delta.Add
}

type taggedFile struct {
	*delta.Add
	tag fileTag
}

// planFiles keeps each file of the mirror that still stands for a span of the table, plans a
// new one for every other span, and removes the rest.
func (u *update) planFiles(ctx context.Context) error {
	usable, cuts := map[rowid.Range]taggedFile{}, []uint64(nil)
	var live int64
	for _, f := range u.old.Files {
		tag, err := tagOf(f)
		if err != nil {
			return err
		}
		live += int64(tag.live)
		// A file shows NULL in a column that it lacks.
		if added, ok := u.schema.Extends(u.old.Metadata.SchemaString); ok && !strings.Contains(added, markFilled) {
			usable[tag.ids], cuts = taggedFile{f.Add, tag}, append(cuts, tag.ids.First, tag.ids.End)
		}
	}
	u.dataChange = u.dataChange || live != u.result.Rows // rows expire with no write
	spans, err := u.spans(ctx, cuts)
	if err != nil {
		return err
	}
	kept := map[*delta.Add]bool{}
	for _, s := range spans {
		f := usable[s.ids]
		if kept[f.Add], err = u.planSpan(s, f); err != nil {
			return err
		}
	}
	for _, f := range u.old.Files {
		if !kept[f.Add] {
			u.remove(f.Add)
			u.result.FilesRemoved++
		}
	}
	return nil
}

// spans returns the generations, then the memtables in pieces that end at cuts. Those are
// the ends of the mirror's files, so a file written from a memtable can be kept.
func (u *update) spans(ctx context.Context, cuts []uint64) (spans []span, err error) {
	v := u.view
	masks := make([]*mask.Mask, v.Layers())
	err = parallel.Limit(ctx, 16, len(masks), func(i int) (err error) {
		masks[i], err = v.Mask(ctx, i)
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(cuts)
	for source := range masks {
		layer := v.Span(source)
		if layer.Fixed {
			spans = append(spans, span{rowid.Range{First: layer.FirstID, End: layer.EndID}, source, 0, layer.Rows, masks[source]})
			continue
		}
		base := layer.FirstID
		for first, last := base, layer.EndID; first < last; {
			end := last
			if next, _ := slices.BinarySearch(cuts, first+1); next < len(cuts) {
				end = min(end, cuts[next])
			}
			spans = append(spans, span{rowid.Range{First: first, End: end}, source, int(first - base), int(end - base), masks[source]})
			first = end
		}
	}
	return spans, nil
}

// planSpan gives a span a file, and reports whether that is f, which may be zero.
func (u *update) planSpan(s span, f taggedFile) (kept bool, err error) {
	dead, stored := s.dead(), s.to-s.from
	tag := fileTag{s.ids, stored, stored, stored - int(dead.GetCardinality())}
	whole := !u.opts.Rewrite && f.tag.stored == stored && f.tag.held == stored // its positions are the span's
	same := f.tag.live == tag.live && (!u.revived || f.tag.live == f.tag.stored)
	add := &delta.Add{PartitionValues: map[string]string{}}
	switch {
	case tag.live == 0:
		return false, nil
	case same && (whole || f.tag.held == tag.live):
		return true, nil
	case whole:
		u.remove(f.Add)
		*add = *f.Add
		add.DeletionVector = nil
	default:
		if u.opts.Rewrite {
			tag.held = tag.live
		}
		add.Path = u.commit.NewFile()
		u.pending = append(u.pending, pendingFile{s, tag, add})
	}
	add.DataChange, add.Tags = u.dataChange, tag.encode()
	u.do(delta.Action{Add: add})
	if tag.held > tag.live {
		add.DeletionVector, err = u.commit.NewVector(dead)
	}
	return whole, err
}

// dead returns the rows that are not live, counted from the start of the span.
func (s span) dead() *roaring.Bitmap {
	dead := roaring.FromDense(s.live.Words(nil, s.from, s.to-s.from), true)
	dead.FlipInt(0, s.to-s.from)
	return dead
}

func (u *update) remove(add *delta.Add) {
	u.do(delta.Action{Remove: &delta.Remove{
		Path: add.Path, DeletionVector: add.DeletionVector, DataChange: u.dataChange, DeletionTimestamp: time.Now().UnixMilli(),
	}})
}
