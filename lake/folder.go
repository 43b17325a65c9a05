package lake

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/format/pqfile"
	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// requests is how many reads wait on a store at once.
const requests = 32

func isParquet(name string) bool {
	return strings.EqualFold(path.Ext(name), ".parquet") && !hidden(name)
}

// listParquet returns the stamped files of a table without a log.
func (t *Table) listParquet(ctx context.Context) ([]*dataFile, error) {
	objects, err := t.listObjects(ctx)
	if err != nil {
		return nil, err
	}
	var files []*dataFile
	for _, o := range objects {
		if t.origin.File == "" {
			if err := t.checkPlain(o.Name); err != nil {
				return nil, err
			}
		}
		if o.Name == t.origin.File || t.origin.File == "" && isParquet(o.Name) {
			files = append(files, &dataFile{Object: o})
		}
	}
	for _, f := range files {
		if _, published := delta.MadeFor(path.Base(f.Name)); published && t.origin.File == "" {
			return nil, errs.New(errs.ErrNotFound, "%q belongs to a mirror that has no Delta log; its first publish may not have finished", f.Name)
		}
	}
	if len(files) == 0 && t.origin.File != "" {
		return nil, errs.New(errs.ErrNotFound, "%q does not exist", t.origin.File)
	} else if len(files) == 0 {
		return nil, errs.New(errs.ErrNotFound, "%s has no Delta log and no file named *.parquet", cmp.Or(t.origin.Location, "the store"))
	}
	slices.SortFunc(files, func(a, b *dataFile) int { return strings.Compare(a.Name, b.Name) })
	return files, parallel.Limit(ctx, t.workers(), len(files), func(i int) error { return t.stamp(ctx, files[i]) })
}

func (t *Table) listObjects(ctx context.Context) ([]store.Object, error) {
	if local, ok := t.store.(store.Disk); ok && t.origin.File != "" {
		// The file's folder may be huge, or closed to listing.
		if err := disk.CheckName(t.origin.File); err != nil {
			return nil, err
		}
		info, err := os.Stat(local.Path(t.origin.File))
		if os.IsNotExist(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return []store.Object{{Name: t.origin.File, Size: info.Size()}}, nil
	}
	dir, _ := path.Split(t.origin.File)
	return t.store.List(ctx, strings.TrimSuffix(dir, "/"))
}

// hidden reports whether a path is one that Spark and Hive keep for themselves.
func hidden(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") && !strings.Contains(part, "=")
	})
}

// stamp identifies the content of a file by its size and its time of change. A
// store tells no times, so there the end of the file, with the footer, stands in.
func (t *Table) stamp(ctx context.Context, f *dataFile) error {
	if local, ok := t.store.(store.Disk); ok {
		info, err := os.Stat(local.Path(f.Name))
		if err == nil {
			f.stamp = fmt.Sprint(f.Size, " at ", info.ModTime().UnixNano())
		}
		return err
	}
	tail := make([]byte, min(f.Size, 64<<10))
	if err := t.store.ReadAt(ctx, f.Name, tail, f.Size-int64(len(tail))); err != nil {
		return fmt.Errorf("reading %q: %w", f.Name, err)
	}
	f.stamp = fmt.Sprint(f.Size, " ending ", xxhash.Sum64(tail))
	return nil
}

func (t *Table) loadParquet(ctx context.Context) (*snapshot, error) {
	if err := t.checkNotPartition(); err != nil {
		return nil, err
	}
	files, err := t.listParquet(ctx)
	if err != nil {
		return nil, err
	}
	schemas := make([][]arrow.Field, len(files))
	err = parallel.Limit(ctx, t.workers(), len(files), func(i int) error {
		r, err := pqfile.Open(ctx, t.store, files[i].Object, &t.cache)
		if err != nil {
			return err
		}
		schemas[i] = r.Fields
		return r.Close()
	})
	if err != nil {
		return nil, err
	}
	fields, err := unite(files, schemas)
	if err == nil && t.origin.File == "" {
		fields, err = addPartitions(fields, files)
	}
	if err != nil {
		return nil, err
	}
	return t.newSnapshot(fields, files), nil
}

// unite returns every column that some file has, in order of first appearance.
func unite(files []*dataFile, schemas [][]arrow.Field) (fields []arrow.Field, err error) {
	type sighting struct{ col, typedBy, last, files int }
	seen := map[string]*sighting{}
	for i, schema := range schemas {
		for _, f := range schema {
			s := seen[f.Name]
			if s == nil {
				s = &sighting{col: len(fields), typedBy: i, last: -1}
				seen[f.Name], fields = s, append(fields, f)
			}
			switch known := &fields[s.col]; {
			case s.last == i:
				return nil, errs.Invalid("%q has two columns named %q", files[i].Name, f.Name)
			case known.Type.ID() == arrow.NULL:
				known.Type, known.Metadata, s.typedBy = f.Type, f.Metadata, i
			case f.Type.ID() != arrow.NULL && !arrow.TypeEqual(known.Type, f.Type):
				return nil, errs.Invalid("column %q is %s in %q but %s in %q", f.Name, known.Type, files[s.typedBy].Name, f.Type, files[i].Name)
			}
			fields[s.col].Nullable = fields[s.col].Nullable || f.Nullable
			s.last, s.files = i, s.files+1
		}
	}
	for _, s := range seen {
		fields[s.col].Nullable = fields[s.col].Nullable || s.files < len(files)
	}
	return fields, nil
}

// addPartitions makes columns of the folders named key=value, unless the files
// have them. A column is int64 if no value loses by that, and otherwise text.
func addPartitions(fields []arrow.Field, files []*dataFile) ([]arrow.Field, error) {
	stored := len(fields)
	values := map[int][]string{} // by column, then file
	for i, f := range files {
		for part := range strings.SplitSeq(path.Dir(f.Name), "/") {
			key, value, ok := strings.Cut(part, "=")
			col := fieldIndex(fields, unescape(key))
			if !ok || key == "" || 0 <= col && col < stored {
				continue
			}
			if col < 0 {
				col, fields = len(fields), append(fields, arrow.Field{Name: unescape(key), Type: arrow.PrimitiveTypes.Int64, Nullable: true})
				values[col] = make([]string, len(files))
			}
			if value == "" || value == "__HIVE_DEFAULT_PARTITION__" {
				continue
			}
			values[col][i] = unescape(value)
			if n, err := strconv.ParseInt(value, 10, 64); err != nil || strconv.FormatInt(n, 10) != value {
				fields[col].Type = arrow.BinaryTypes.String
			}
		}
	}
	for col, texts := range values {
		for i, f := range files {
			if err := f.setPartition(col, fields[col], texts[i]); err != nil {
				return nil, err
			}
		}
	}
	return fields, nil
}

func unescape(s string) string {
	if plain, err := url.PathUnescape(s); err == nil {
		return plain
	}
	return s
}

// errHasLog stops the files of a Delta table, replaced ones among them, from
// passing for plain Parquet.
var errHasLog = errs.Invalid("open a Delta table by its own folder")

// otherFormats matches the files that mark an Iceberg or a Hudi table, whose
// Parquet files hold replaced rows too.
var otherFormats = regexp.MustCompile(`^(.*)/(?:(metadata/[^/]*\.metadata\.json(?:\.gz)?)|\.hoodie/hoodie\.properties)$`)

// checkPlain refuses an object which shows that its folder is more than Parquet files.
func (t *Table) checkPlain(name string) error {
	if root, _, ok := strings.Cut("/"+name, "/"+delta.LogDir+"/"); ok && !hidden(root) {
		return fmt.Errorf("%q is a Delta table: %w", t.origin.Location+root, errHasLog)
	}
	if !isParquet(name) { // which spares most names the pattern
		if m := otherFormats.FindStringSubmatch("/" + name); m != nil && !hidden(m[1]) {
			format := "a Hudi"
			if m[2] != "" {
				format = "an Iceberg"
			}
			return errs.Invalid("%q is %s table, which Freshet does not read", t.origin.Location+m[1], format)
		}
	}
	return nil
}

// checkNotPartition refuses a local folder such as day=1 within a Delta table.
func (t *Table) checkNotPartition() error {
	local, ok := t.store.(store.Disk)
	if !ok || t.origin.File != "" {
		return nil
	}
	for dir := local.Path(""); strings.Contains(filepath.Base(dir), "="); {
		dir = filepath.Dir(dir)
		if _, err := os.Stat(filepath.Join(dir, delta.LogDir)); err == nil {
			return fmt.Errorf("%q is a Delta table: %w", dir, errHasLog)
		}
	}
	return nil
}
