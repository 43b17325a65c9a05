package wal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/store"
)

// The endings of names in a log's folder.
const (
	extSegment = ".log"
	extSlot    = ".slot"
	extSpare   = ".spare" // a released segment, kept for its allocated space
	extNew     = ".new"   // a segment whose header may not be durable yet
	extDebris  = ".tmp"   // stands for any temporary file of the store
)

// A file is an entry of a log's folder.
type file struct {
	name string
	pos  Position
	ext  string
	size int64
}

func (f file) isFence() bool { return f.ext == extSlot && f.size == headerSize }

func (f file) holdsRecords() bool {
	return (f.ext == extSegment || f.ext == extSlot) && f.size > headerSize
}

func fileName(dir string, pos Position, ext string) string {
	if dir != "" && !strings.HasSuffix(dir, "/") {
		dir += "/"
	}
	return fmt.Sprintf("%s%012d%s", dir, pos, ext)
}

// list returns the log's files, oldest first. It ignores other files.
func list(ctx context.Context, st store.Store, dir string) ([]file, error) {
	objects, err := st.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	files := make([]file, 0, len(objects))
	for _, o := range objects {
		final := disk.FinalName(o.Name)
		number, ext, _ := strings.Cut(final[strings.LastIndexByte(final, '/')+1:], ".")
		n, err := strconv.ParseUint(number, 10, 63)
		f := file{name: o.Name, pos: Position(n), ext: "." + ext, size: o.Size}
		if err != nil || final != fileName(dir, f.pos, f.ext) ||
			!slices.Contains([]string{extSegment, extSlot, extSpare, extNew}, f.ext) {
			continue
		}
		if final != o.Name {
			f.ext = extDebris
		}
		files = append(files, f)
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Or(cmp.Compare(a.pos, b.pos), cmp.Compare(a.name, b.name)) })
	return files, nil
}

// live returns the segments or the slots from a position on. It refuses a log
// of the other kind, which would otherwise pass for an empty one.
func live(files []file, ext string, from Position) ([]file, error) {
	var out []file
	for _, f := range files {
		switch {
		case f.pos < from:
		case f.ext == ext:
			out = append(out, f)
		case f.ext == extSegment:
			return nil, errs.Invalid("%s is a log written on a local disk; open it as a directory, or move it with freshet copy", f.name)
		case f.ext == extSlot:
			return nil, errs.Invalid("%s is a log written on an object store; open it there, or move it with freshet copy", f.name)
		}
	}
	return out, nil
}

// End returns a position past every record that is durable and not yet trimmed.
func End(ctx context.Context, st store.Store, dir string) (end Position, err error) {
	files, err := list(ctx, st, dir)
	for _, f := range files {
		if f.holdsRecords() {
			end = f.pos + 1
		}
	}
	return end, err
}

// Trim removes the segments or slots before a mark, which must be durable. It
// may run beside the writer, in any process, and needs no free space. Fences stay.
// A file that cannot be removed is an error, and keeps no other.
func Trim(ctx context.Context, st store.Store, dir string, before Position) error {
	files, err := list(ctx, st, dir)
	if err != nil {
		return err
	}
	_, local := st.(store.Disk)
	// The writer renames a segment before it reuses it, so each name is either
	// still the old segment's or gone.
	files = slices.DeleteFunc(files, func(f file) bool { return f.pos >= before || f.ext == extSpare || f.isFence() })
	return parallel.Despite(ctx, parallel.Width(!local), len(files), func(i int) error { return st.Delete(ctx, files[i].name) })
}
