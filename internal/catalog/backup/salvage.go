package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/freshet-db/freshet/generation"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/format/definition"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot/index"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/scan"
	"github.com/freshet-db/freshet/store"
)

// A Loss is something that the source had and the new database lacks.
type Loss struct {
	Object  string
	Table   string
	Rows    int
	Deletes int
	Reason  string
}

// Salvaged is what Salvage did. The root package documents the fields.
type Salvaged struct {
	Version        uint64
	Rows           int64
	Records        int
	Damage         []Damage
	Lost           []Loss
	Offsets        map[string]int64
	ClearedOffsets map[string]int64
}

type salvager struct {
	*copier
	Salvaged
	st      store.Store // the source
	workers int
}

// Salvage makes dst a new database of what is whole in a branch of src.
func Salvage(ctx context.Context, src store.Store, name string, dst *catalog.Chain, workers int) (Salvaged, error) {
	if _, err := Inspect(ctx, dst, "", false); err != nil {
		return Salvaged{}, err
	}
	c, err := newCopier(ctx, newPool(src), dst)
	if err != nil {
		return Salvaged{}, err
	}
	s := &salvager{copier: c, st: src, workers: workers}
	if err := s.run(ctx, name); err != nil {
		return Salvaged{}, err
	}
	return s.Salvaged, nil
}

func (s *salvager) run(ctx context.Context, name string) error {
	dir, head, damage, err := findBranch(ctx, s.st, name)
	if err != nil {
		return err
	}
	s.Version, s.Damage = head.Version, damage
	for _, d := range damage {
		s.Lost = append(s.Lost, Loss{Object: d.Object, Reason: fmt.Sprintf(
			"an older state was used, version %d: later tables, tags and schema changes are lost, and later writes unless the log still had them", head.Version)})
	}
	first := &manifest.Manifest{Content: head.Clone().Content}
	first.Lineage, first.Log = manifest.NewID(), 0
	records, err := s.records(ctx, dir, head)
	if err != nil {
		return err
	}
	for _, t := range head.Tables {
		to := first.Edit(t.ID)
		if to.Generations, err = s.table(ctx, t, head); err != nil {
			return err
		}
		if to.Codebooks, err = s.codebooks(ctx, t); err != nil {
			return err
		}
	}
	if first.Tail, err = manifest.WriteTail(ctx, s.dst.Store, s.newName(manifest.ExtTail), s.clearOffsetsIfLost(records)); err != nil {
		return err
	}
	if err := s.tags(ctx, head, first); err != nil {
		return err
	}
	// What a writer or a collector took meanwhile would have passed for lost.
	if _, now, _, err := findBranch(ctx, s.st, name); err != nil {
		return err
	} else if now.ID != head.ID {
		return errs.New(errs.ErrConflict, "the source changed during the salvage; stop its writer and try again")
	}
	return s.commit(ctx, first)
}

// findBranch returns the newest whole state of a branch, and the damage to later ones.
func findBranch(ctx context.Context, st store.Store, name string) (dir manifest.Dir, m *manifest.Manifest, damage []Damage, err error) {
	dir = manifest.Main
	m, damage, err = newest(ctx, st, dir)
	if err == nil && m != nil && name != "" && name != branch.MainName {
		b := m.Branch(name)
		if b == nil {
			return "", nil, nil, errs.New(errs.ErrNotFound, "there is no branch %q in version %d of the database", name, m.Version)
		}
		dir = b.Dir
		m, damage, err = newest(ctx, st, dir)
		if errors.Is(err, catalog.ErrNoChain) || m == nil && err == nil {
			if m, err = (&manifest.Reader{Store: st}).Read(ctx, b.Pin); err == nil {
				m.Log = 0 // as it was forked
			}
		}
	}
	if err == nil && m == nil {
		err = errs.Corrupt(dir.Manifests(), "it has no whole manifest, so there is nothing to salvage from")
	}
	return dir, m, damage, err
}

// note records the error of an object if that is damage, and otherwise returns it.
func (s *salvager) note(object string, err error) (damaged bool, _ error) {
	d, damaged := damageOf(object, err)
	if !damaged {
		return false, err
	}
	if !slices.ContainsFunc(s.Damage, func(known Damage) bool { return known.Object == object }) {
		s.Damage = append(s.Damage, d)
	}
	return true, nil
}

// records returns the unflushed writes up to the first that is lost, and leaves
// the offsets as they were then. A later one may rest on what that one wrote.
func (s *salvager) records(ctx context.Context, dir manifest.Dir, head *manifest.Manifest) (kept [][]byte, err error) {
	s.Offsets = map[string]int64{}
	maps.Copy(s.Offsets, head.Offsets)
	take := func(object string, records [][]byte, readErr error) (whole bool, err error) {
		n, err := replay(&head.Content, object, records, s.Offsets)
		kept, s.Records = append(kept, records[:n]...), s.Records+n
		damaged, err := s.note(object, errors.Join(err, readErr))
		if damaged {
			s.Lost = append(s.Lost, Loss{Object: object, Reason: fmt.Sprintf(
				"the unflushed writes after the first %d are lost: the keys that they replaced or deleted are as they were before, and so are the offsets", s.Records)})
		}
		return !damaged && err == nil, err
	}
	for _, part := range head.Tail.Parts() {
		records, err := manifest.ReadTail(ctx, s.src, &manifest.Tail{File: part})
		if whole, err := take(part.Name, records, err); !whole {
			return kept, err
		}
	}
	records, damage, err := readLog(ctx, s.st, dir, head.Log)
	object := dir.Log()
	if damage != nil {
		object, err = damage.Object, errs.Corrupt(damage.Object, "%s", damage.Reason)
	}
	_, err = take(object, records, err)
	return kept, err
}

// clearOffsetsIfLost adds a record that clears the offsets if flushed rows are lost. Nothing
// says which source those came from, and an offset would turn them away as duplicates.
func (s *salvager) clearOffsetsIfLost(records [][]byte) [][]byte {
	s.Offsets = branch.SourceOffsets(s.Offsets)
	if len(s.Offsets) == 0 || !slices.ContainsFunc(s.Lost, func(l Loss) bool { return l.Rows > 0 }) {
		return records
	}
	var clearing []byte
	for _, source := range slices.Sorted(maps.Keys(s.Offsets)) {
		clearing = record.Offset{Source: source, Clear: true}.Append(clearing)
	}
	s.Offsets, s.ClearedOffsets = map[string]int64{}, s.Offsets
	return append(records, clearing)
}

// tags copies the tags that are whole. A part of one would not be the state it names.
func (s *salvager) tags(ctx context.Context, head, first *manifest.Manifest) error {
	for _, tag := range head.Pins {
		if tag.Kind != manifest.Tag {
			continue
		}
		err := s.copyTag(ctx, first, *tag)
		object := culprit(tag.Object, err)
		if damaged, err := s.note(object, err); err != nil {
			return err
		} else if damaged {
			s.Lost = append(s.Lost, Loss{Object: object, Reason: fmt.Sprintf("tag %q needs it, and is lost", tag.Name)})
		}
	}
	return nil
}

// table returns the generations of a table as the destination has them.
func (s *salvager) table(ctx context.Context, t *manifest.Table, head *manifest.Manifest) (kept []*manifest.Generation, err error) {
	def := definition.New(t.Def, head.Hasher, sizes.Default())
	for i, from := range t.Generations {
		g := &manifest.Generation{Info: from.Info, Deletions: from.Deletions}
		whole, err := s.copyIfWhole(ctx, g.File)
		for d := range g.Vectors() {
			if whole {
				whole, err = s.copyIfWhole(ctx, d.File)
			}
		}
		if whole {
			s.rename(g)
		} else if err == nil {
			g, err = s.rewrite(ctx, t, i, def)
		}
		if err == nil && g != nil {
			kept, s.Rows = append(kept, g), s.Rows+int64(g.Rows-g.Dead())
			err = s.indexes(ctx, def, from, g, whole)
		}
		if err != nil {
			return nil, fmt.Errorf("salvaging table %q: %w", t.Def.Name, err)
		}
	}
	return kept, nil
}

// codebooks returns those of a table that are whole, as the destination has them.
func (s *salvager) codebooks(ctx context.Context, t *manifest.Table) (map[uint32]manifest.Codebook, error) {
	kept := map[uint32]manifest.Codebook{}
	for id, book := range t.Codebooks {
		whole, err := s.copyIfWhole(ctx, book.File)
		if err != nil {
			return nil, err
		}
		book.File = s.renamed(book.File)
		if whole {
			kept[id] = book
		}
	}
	return kept, nil
}

func (s *salvager) copyIfWhole(ctx context.Context, f blob.File) (bool, error) {
	err := s.copyFile(ctx, f)
	if errors.Is(err, errs.ErrCorrupt) {
		_, err = s.note(f.Name, err)
		return false, err
	}
	return err == nil, err
}

// indexes gives a generation the indexes that its source had: copies if they are
// whole and the positions are the same, and otherwise new ones. Codes are quick to
// make, and are left to the first writer.
func (s *salvager) indexes(ctx context.Context, def *scan.Definition, from, to *manifest.Generation, samePositions bool) (err error) {
	to.Indexes = map[uint32]manifest.Index{}
	for _, spec := range definition.Table(def).AllIndexes() {
		f, had := from.Indexes[spec.ID]
		if !had || to.Rows == 0 {
			continue
		}
		copied := false
		if samePositions {
			copied, err = s.copyIfWhole(ctx, f.File)
		}
		if copied && f.Codebook != nil {
			copied, err = s.copyIfWhole(ctx, *f.Codebook)
		}
		if copied {
			to.Indexes[spec.ID] = s.renamedIndex(f)
		} else if err == nil && f.Codebook == nil && f.Former == nil {
			to.Indexes[spec.ID], err = s.buildIndex(ctx, def, spec, to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *salvager) buildIndex(ctx context.Context, def *scan.Definition, spec schema.Index, g *manifest.Generation) (manifest.Index, error) {
	pool := newPool(s.dst.Store)
	handle := generation.NewHandle(pool, def, g.Info, generation.Options{})
	defer handle.Close()
	rows, err := handle.Open(ctx)
	if err != nil {
		return manifest.Index{}, err
	}
	table := definition.Table(def)
	name := func() string { return s.newName(manifest.ExtIndex) }
	return index.New(table, index.Recipe{Spec: spec}).Store(ctx, rows, table.ColumnOf(spec), s.workers, pool, name)
}
