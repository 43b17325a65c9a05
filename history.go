package freshet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/catalog/branch"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// A Tag is a named state of a branch, which collection leaves alone.
type Tag struct {
	Name    string
	Version uint64 // that it builds on; it may have unflushed writes besides
	Created time.Time
}

// CreateTag names the state with every write that was acknowledged before the
// call. A name in use is [ErrConflict], and a bare number is not a name.
func (db *DB) CreateTag(ctx context.Context, name string) error {
	return db.engine.History.CreateTag(ctx, name)
}

// DeleteTag removes a tag.
func (db *DB) DeleteTag(ctx context.Context, name string) error {
	return db.engine.History.DeleteTag(ctx, name)
}

// Tags returns the tags of the handle's branch, by name.
func (db *DB) Tags(ctx context.Context) (tags []Tag, err error) {
	head, err := db.engine.History.Head(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, pin := range head.Pins {
		if pin.Kind == manifest.Tag {
			tags = append(tags, Tag{pin.Name, pin.Version, pin.Time})
		}
	}
	slices.SortFunc(tags, func(a, b Tag) int { return cmp.Compare(a.Name, b.Name) })
	return tags, nil
}

// A Branch is a fork of a whole database, with a writer and a history of its own.
// [WithBranch] opens it.
type Branch struct {
	Name    string
	Parent  string    // empty for "main"
	Created time.Time // zero for "main"
}

// CreateBranch forks the handle's branch, with every write that was acknowledged
// before the call. The two share their files, so it copies no data.
func (db *DB) CreateBranch(ctx context.Context, name string) error {
	return db.engine.History.CreateBranch(ctx, name)
}

// DeleteBranch removes a branch that has no forks. The next collection of its
// parent frees its data. While the branch has a writer that is [ErrLocked], unless
// this handle has [WithTakeover] on an object store, which fences the writer.
func (db *DB) DeleteBranch(ctx context.Context, name string) error {
	return db.engine.History.DeleteBranch(ctx, name)
}

// Branches returns the branches of the database: "main", then the others by name.
func (db *DB) Branches(ctx context.Context) ([]Branch, error) {
	head, err := db.engine.History.Head(ctx, true)
	if err != nil {
		return nil, err
	}
	names := map[manifest.Dir]string{manifest.Main: branch.MainName}
	for _, b := range head.Branches {
		names[b.Dir] = b.Name
	}
	branches := []Branch{{Name: branch.MainName}}
	for _, b := range head.Branches {
		branches = append(branches, Branch{b.Name, names[b.Parent], b.Time})
	}
	slices.SortFunc(branches[1:], func(a, b Branch) int { return cmp.Compare(a.Name, b.Name) })
	return branches, nil
}

// A MergeOption configures [DB.MergeBranch].
type MergeOption func(*mergeConfig)

type mergeConfig struct{ prefer branch.Side }

// PreferSource decides conflicts for the branch that is merged. A table whose
// schema is in conflict is replaced by that branch's, whole.
func PreferSource() MergeOption { return func(c *mergeConfig) { c.prefer = branch.SourceSide } }

// PreferTarget decides conflicts for the handle's branch. A table whose schema is
// in conflict is left as it is.
func PreferTarget() MergeOption { return func(c *mergeConfig) { c.prefer = branch.TargetSide } }

// A MergeResult says what a merge did.
type MergeResult struct {
	Upserted, Deleted int
	Conflicts         []Conflict // decided for the preferred side
}

// MergeBranch brings what a fork of the handle's branch has changed, since the
// fork or its last merge, into the handle's branch, atomically across tables.
//
// Each key is compared by value with that base. If both sides changed a key or a
// schema in different ways, and no side is preferred, the error is a [*MergeError].
// The target keeps its offsets, and writes to it go on meanwhile.
func (db *DB) MergeBranch(ctx context.Context, name string, opts ...MergeOption) (MergeResult, error) {
	var cfg mergeConfig
	apply(&cfg, opts)
	w, err := db.engine.Writer()
	if err != nil {
		return MergeResult{}, err
	}
	result, err := w.Merge(ctx, name, cfg.prefer)
	if err != nil {
		return MergeResult{}, err
	}
	return MergeResult(result), nil
}

// CopyTo makes a new, writable database in dst from the handle's branch: its
// tables, offsets and tags, with every write that was acknowledged before the
// call, or only the state that an option chooses. Other branches are not copied.
//
// Until the copy is complete, dst holds no database. If it is cut short, the next
// call goes on from there.
func (db *DB) CopyTo(ctx context.Context, dst store.Store, opts ...AtOption) error {
	return db.copyTo(ctx, dst, opts, false)
}

// UpdateCopy is [DB.CopyTo] for a destination that may hold an earlier copy of the handle's
// branch. It sends only what that lacks, and then replaces its state and tags in one step. So the
// copy is whole at every moment, even if the call is cut short. The old state is kept as a
// superseded version is, and a later call frees it.
//
// Any other database is [ErrConflict], as is a copy that has been opened for writing, tagged
// or forked. It may have been read, verified, collected and copied.
func (db *DB) UpdateCopy(ctx context.Context, dst store.Store, opts ...AtOption) error {
	return db.copyTo(ctx, dst, opts, true)
}

func (db *DB) copyTo(ctx context.Context, dst store.Store, opts []AtOption, update bool) error {
	p, err := pointOf(opts)
	if err != nil {
		return err
	}
	if dst == nil {
		return errs.Invalid("the destination is nil")
	}
	return db.engine.History.Copy(ctx, dst, p, update)
}
