package branch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/format/record"
	"github.com/freshet-db/freshet/internal/snapshot"
	"github.com/freshet-db/freshet/internal/storage/blob"
)

// The base of a merge is the branch as it was at the last merge, or else at the
// fork. The branch pins each state that is merged, under a number, and the target
// stores that number as an offset, so that it changes atomically with the rows.
func baseOffset(dir manifest.Dir) string { return "\x00" + string(dir) }

// SourceOffsets returns a copy of offsets without those that name the base of a merge.
func SourceOffsets(offsets map[string]int64) map[string]int64 {
	users := map[string]int64{}
	maps.Copy(users, offsets)
	maps.DeleteFunc(users, func(source string, _ int64) bool { return strings.HasPrefix(source, baseOffset("")) })
	return users
}

// Merge plans the merge of a branch into its parent, whose writes stand still at
// target. Nothing changes until the caller applies the plan.
func Merge(ctx context.Context, parent *catalog.Chain, pool *blob.Pool, target *snapshot.State, name string, prefer Side) (plan *Plan, err error) {
	if name == MainName {
		return nil, errs.Invalid("branch %q has no parent to be merged into", name)
	}
	b, err := Find(ctx, parent.Of(manifest.Main), name)
	if err != nil {
		return nil, err
	}
	if b.Parent != parent.Dir {
		return nil, errs.Invalid("branch %q can be merged only into the branch that it was forked from", name)
	}
	chain, err := open(ctx, parent, b, true)
	if err != nil {
		return nil, err
	}
	m := merger{chain: chain, pool: pool, branch: b, target: target, prefer: prefer, source: Glance(chain)}
	err = persist(ctx, chain, func(hold string) (err error) {
		plan, err = m.try(ctx, hold)
		return err
	})
	return plan, err
}

type merger struct {
	chain  *catalog.Chain // of the branch
	source Source
	pool   *blob.Pool
	branch manifest.Branch
	target *snapshot.State
	prefer Side
}

// try pins the branch as it is now, and compares that with the base and the target.
func (m *merger) try(ctx context.Context, hold string) (plan *Plan, err error) {
	head := m.chain.Known()
	baseObject, baseName := m.branch.Pin, ""
	if number, ok := m.target.Offsets[baseOffset(m.branch.Dir)]; ok {
		baseName = strconv.FormatInt(number, 10)
		pin := head.Pin(manifest.Merge, baseName)
		if pin == nil {
			return nil, errs.Corrupt(string(m.branch.Dir), "the base of its last merge is not pinned")
		}
		baseObject = pin.Object
	}
	var base, source State
	err = parallel.Requests(ctx, 2, func(ctx context.Context, i int) (err error) {
		if i == 0 {
			base, err = Load(ctx, m.pool, baseObject)
		} else {
			source, err = m.source(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	// The pin and the comparison go side by side. The pin's commit vouches for
	// the log that was read.
	number := int64(manifest.NewNumber())
	var pinErr, planErr error
	fault := parallel.Requests(ctx, 2, func(ctx context.Context, i int) error {
		if i == 0 {
			pinErr = m.pin(ctx, source, strconv.FormatInt(number, 10), baseName, hold)
		} else {
			plan, planErr = m.plan(ctx, base, source)
		}
		return nil
	})
	if pinErr != nil {
		return nil, errs.Without(pinErr, errs.ErrUnknownOutcome) // a pin alone merges nothing
	} else if err := cmp.Or(planErr, fault); err != nil {
		return nil, err
	}
	plan.Format = source.Format
	plan.Batch.Offsets = []record.Offset{{Source: baseOffset(m.branch.Dir), Value: number}}
	return plan, nil
}

// pin keeps source as the next base, and lets go of all but the present one. A
// writer that has been fenced leaves its successor's pins alone.
func (m *merger) pin(ctx context.Context, source State, name, baseName, hold string) error {
	pin := manifest.Pin{Kind: manifest.Merge, Name: name, Epoch: m.target.Manifest.Writer.Epoch}
	_, _, err := pinState(ctx, m.chain, source, pin, hold, func(next *manifest.Manifest, _ *manifest.Pin) error {
		next.Pins = slices.DeleteFunc(next.Pins, func(p manifest.Pin) bool {
			return p.Kind == manifest.Merge && p.Name != baseName && p.Epoch <= pin.Epoch
		})
		return nil
	})
	return err
}

func (m *merger) plan(ctx context.Context, base, source State) (*Plan, error) {
	b, err := m.target.Load(base.Manifest, base.Records)
	if err != nil {
		return nil, err
	}
	defer b.Release()
	s, err := b.Load(source.Manifest, source.Records)
	if err != nil {
		return nil, err
	}
	defer s.Release()
	return compare(ctx, b, s, m.target, m.prefer, m.chain.Now())
}
