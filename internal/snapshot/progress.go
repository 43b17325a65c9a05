package snapshot

import (
	"slices"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/types/schema"
)

// pageMarks is the tables to a page of a Progress. A write copies only the pages that it moves.
const pageMarks = 64

// Progress is how far the writes have got. It is immutable.
type Progress struct {
	Seq     uint64 // is higher in each later Progress of one handle
	Offsets map[string]int64

	pages [][]manifest.Mark
	few   [1][]manifest.Mark // room for pages, which saves most writes an allocation
}

// Mark returns that of table i.
func (p *Progress) Mark(i int) manifest.Mark { return p.pages[i/pageMarks][i%pageMarks] }

// ProgressAt returns the manifest's offsets, with the given mark for each table.
func (l *Layout) ProgressAt(mark func(i int) manifest.Mark) *Progress {
	marks := make([]manifest.Mark, len(l.Tables))
	for i := range marks {
		marks[i] = mark(i)
	}
	return &Progress{Offsets: l.Manifest.Offsets, pages: slices.Collect(slices.Chunk(marks, pageMarks))}
}

// Start returns the progress that the manifest has flushed.
func (l *Layout) Start() *Progress {
	return l.ProgressAt(func(i int) manifest.Mark { return l.Manifest.Tables[i].Next })
}

// Carry returns the progress of an earlier layout for l, which may have other tables.
func (l *Layout) Carry(from *Layout, p *Progress) *Progress {
	next := l.ProgressAt(func(i int) manifest.Mark {
		if at, ok := from.locate(l.Manifest.Tables[i], i); ok {
			return p.Mark(at)
		}
		return l.Tables[i].Next
	})
	next.Seq, next.Offsets = p.Seq+1, p.Offsets
	return next
}

// Apply adds a batch to the memtables, where no reader sees it before it has the
// returned Progress. It also returns the bytes added. Calls must not overlap.
func (l *Layout) Apply(p *Progress, b *record.Batch) (next *Progress, size int) {
	next = &Progress{Seq: p.Seq + 1, Offsets: b.Moved(p.Offsets)}
	next.pages = append(next.few[:0], p.pages...)
	for i := range b.Changes {
		at, _ := l.Index(b.Changes[i].Table)
		page := at / pageMarks
		if shared := p.pages[page]; &next.pages[page][0] == &shared[0] {
			next.pages[page] = slices.Clone(shared)
		}
		size += l.Tables[at].apply(&b.Changes[i], &next.pages[page][at%pageMarks])
	}
	return next, size
}

// Replay is Apply for an encoded record. On an error it changes nothing.
func (l *Layout) Replay(p *Progress, data []byte) (next *Progress, size int, err error) {
	b, err := record.Decode(data, l.Manifest.Hasher, func(id uint64) *schema.Table {
		if at, ok := l.Index(id); ok {
			return l.Tables[at].Def
		}
		return nil
	})
	if err != nil {
		return p, 0, errs.Corrupt("a log record", "%v", err)
	}
	next, size = l.Apply(p, b)
	return next, size, nil
}
