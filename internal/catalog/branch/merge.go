package branch

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/freshet-db/freshet/internal/types/schema"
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

// Merge pins a branch for its merge into its parent, and meanwhile runs that once against a
// state of the parent. Nothing changes there until the caller applies what out has taken. The
// caller must close the Merger, and begin no other merge before it has.
func Merge(ctx context.Context, parent *catalog.Chain, pool *blob.Pool, target *snapshot.State, name string, prefer Side, out func() Output) (merger *Merger, err error) {
	if name == MainName {
		return nil, errs.Invalid("branch %q has no parent to be merged into", name)
	}
	b, _, err := find(ctx, parent, name)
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
	m := attempt{chain: chain, pool: pool, branch: b, target: target, prefer: prefer, source: Glance(chain), out: out}
	err = persist(ctx, chain, func(hold string) (err error) {
		merger, err = m.try(ctx, hold)
		return err
	})
	return merger, err
}

// An attempt is what each try at pinning the source needs.
type attempt struct {
	chain  *catalog.Chain // of the branch
	source Source
	pool   *blob.Pool
	branch *manifest.Branch
	target *snapshot.State
	prefer Side
	out    func() Output
}

// try pins the branch as it is now, and compares that with the base and the target.
func (m *attempt) try(ctx context.Context, hold string) (merger *Merger, err error) {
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
	err = parallel.All(ctx, func(ctx context.Context) (err error) {
		base, err = Load(ctx, m.pool, m.chain.Reader(), baseObject)
		return err
	}, func(ctx context.Context) (err error) {
		source, err = m.source(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}

	// The pin and the comparison go side by side. The pin's commit vouches for
	// the log that was read.
	number := int64(manifest.NewNumber())
	var pinErr, runErr error
	fault := parallel.All(ctx, func(ctx context.Context) error {
		pinErr = m.pin(ctx, source, strconv.FormatInt(number, 10), baseName, hold)
		return nil
	}, func(ctx context.Context) error {
		if merger, runErr = m.load(base, source, number); runErr == nil {
			runErr = merger.Run(ctx, m.target, m.out())
		}
		return nil
	})
	if errors.Is(runErr, ErrEnough) {
		runErr = nil
	}
	if pinErr != nil {
		pinErr = errs.Without(pinErr, errs.ErrUnknownOutcome) // a pin alone merges nothing
	}
	if err := cmp.Or(pinErr, runErr, fault); err != nil {
		if merger != nil {
			merger.Close()
		}
		return nil, err
	}
	return merger, nil
}

// pin keeps source as the next base, and lets go of all but the present one. A
// writer that has been fenced leaves its successor's pins alone.
func (m *attempt) pin(ctx context.Context, source State, name, baseName, hold string) error {
	pin := manifest.Pin{Kind: manifest.Merge, Name: name, Epoch: m.target.Manifest.Writer.Epoch}
	_, _, err := pinState(ctx, m.chain, source, pin, hold, func(next *manifest.Manifest, _ *manifest.Pin) error {
		next.Pins = slices.DeleteFunc(next.Pins, func(p *manifest.Pin) bool {
			return p.Kind == manifest.Merge && p.Name != baseName && p.Epoch <= pin.Epoch
		})
		return nil
	})
	return err
}

// load returns the merger of a source, which is pinned under a number.
func (m *attempt) load(base, source State, number int64) (*Merger, error) {
	b, err := m.target.Load(base.Manifest, base.Records)
	if err != nil {
		return nil, err
	}
	s, err := b.Load(source.Manifest, source.Records)
	if err != nil {
		b.Release()
		return nil, err
	}
	expiring := map[uint64]*schema.Table{}
	for _, t := range m.target.Tables {
		if t.Def.ExpiresBy() >= 0 {
			expiring[t.ID] = t.Def
		}
	}
	return &Merger{
		base: b, source: s, remote: m.pool.Remote(), prefer: m.prefer, now: m.chain.Now(), expiring: expiring,
		offset: record.Offset{Source: baseOffset(m.branch.Dir), Value: number},
	}, nil
}
