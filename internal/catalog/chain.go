// Package catalog keeps the chain of numbered manifests that says what a branch of
// a database consists of. Its subpackages are the protocols that any process may
// run on that chain: branches and tags, collection, and backups.
//
// It relies on create-if-absent alone, and knows nothing of open handles.
package catalog

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// maxListings bounds the listings of one search for the head that show no later version.
const maxListings = 20

// ErrNoChain says that the branch has no manifest. It matches errs.ErrNotFound.
var ErrNoChain = errs.New(errs.ErrNotFound, "there is no Freshet database here")

// A Chain reads and extends the versions of one branch.
//
// Collection frees names, so a stalled process can create a version that nobody
// should read, and a probe can stop at a hole. Both are caught by one check.
// Versions are collected oldest first, never the head's parent, and each names
// its parent's random ID. So if a version's parent is still there after the
// version was seen or made, and after its successor was seen to be missing, then
// it is genuine and was the head.
type Chain struct {
	sizes.Carrier
	Store  store.Store
	Dir    manifest.Dir
	NoHint bool
	Now    func() time.Time
	// Hints, if set, takes the hints off the path of commits.
	Hints *Hinter
	// Probe, if set, must pass before each version is created. It tests the store.
	Probe func(context.Context) error

	from  *Chain // that Of or View made it from
	scope manifest.Scope
	view  atomic.Pointer[Chain] // the last that View returned

	known      atomic.Pointer[manifest.Manifest] // the latest version seen
	committing gate.Lock
	rivalry    int // rises with each lost race and falls with each won; guarded by committing
}

// Of returns the chain of a branch of the same database.
func (c *Chain) Of(dir manifest.Dir) *Chain {
	for kin := c; kin != nil; kin = kin.from {
		if kin.Dir == dir {
			return kin
		}
	}
	return c.derive(dir, manifest.Scope{})
}

func (c *Chain) derive(dir manifest.Dir, scope manifest.Scope) *Chain {
	return &Chain{Carrier: c.Carrier, Store: c.Store, Dir: dir, NoHint: c.NoHint, Now: c.Now, Hints: c.Hints, Probe: c.Probe, from: c, scope: scope}
}

// A View is a chain whose manifests may be incomplete, and which therefore cannot commit.
type View interface {
	Head(ctx context.Context) (*manifest.Manifest, error)
	Get(ctx context.Context, version uint64) (*manifest.Manifest, error)
	Evict(ctx context.Context, head *manifest.Manifest) error
}

// View returns the chain for a reader that can do without some of each manifest. It is the
// last one again if that has the same scope, since that knows a head.
func (c *Chain) View(scope manifest.Scope) View {
	view := c.view.Load()
	if view == nil || view.scope != scope {
		view = c.derive(c.Dir, scope)
		c.view.Store(view)
	}
	return view
}

// Reader returns a reader of manifests, which fetches no annex that the chain has at hand.
// A fork rests on its parent's, so that includes those of the chains that it came from.
func (c *Chain) Reader() *manifest.Reader {
	r := &manifest.Reader{Store: c.Store, Scope: c.scope}
	for kin := c; kin != nil; kin = kin.from {
		if m := kin.Known(); m != nil {
			r.Known = append(r.Known, m)
		}
	}
	return r
}

// Known returns the latest version that the chain has seen, or nil.
func (c *Chain) Known() *manifest.Manifest { return c.known.Load() }

func (c *Chain) learn(m *manifest.Manifest) *manifest.Manifest {
	for {
		old := c.known.Load()
		if old != nil && old.Version >= m.Version {
			return old
		}
		if c.known.CompareAndSwap(old, m) {
			return m
		}
	}
}

// Get returns a version, or errs.ErrNotFound. Only those from the floor of a
// head that is read afterwards are sure to be genuine.
func (c *Chain) Get(ctx context.Context, version uint64) (*manifest.Manifest, error) {
	return c.Read(ctx, c.Reader(), version)
}

// Read is Get through a reader, for a caller that reads many manifests.
func (c *Chain) Read(ctx context.Context, r *manifest.Reader, version uint64) (*manifest.Manifest, error) {
	m, err := r.Read(ctx, c.Dir.Manifest(version))
	if err == nil && m.Version != version {
		return nil, errs.Corrupt(c.Dir.Manifest(version), "it holds version %d", m.Version)
	}
	return m, err
}

// Head returns the latest version, or ErrNoChain.
func (c *Chain) Head(ctx context.Context) (*manifest.Manifest, error) { return c.head(ctx, false) }

// head is Head. Moved says that the caller has just lost a race, so Known is not the head.
func (c *Chain) head(ctx context.Context, moved bool) (*manifest.Manifest, error) {
	known := c.Known()
	m, err := c.find(ctx, known, moved)
	if err != nil {
		return nil, err
	}
	// To go on with what is known would be to read, and collect, another's files.
	if known != nil && (m.Lineage != known.Lineage || m.Version < known.Version) {
		return nil, errs.Corrupt(c.Dir.Manifests(), "it no longer continues version %d; if the database was restored or replaced, open it again", known.Version)
	}
	return c.learn(m), nil
}

// find looks for the head, which is from or later if from is not nil.
func (c *Chain) find(ctx context.Context, from *manifest.Manifest, moved bool) (*manifest.Manifest, error) {
	if from != nil && (!moved || c.NoHint) {
		// One look answers a follower's usual poll. Further on, the hint is nearer.
		if m, ok := c.probe(ctx, from.Version, from, 1); ok {
			return m, nil
		}
	}
	if version := c.readHint(ctx); version > 0 {
		if from != nil && from.Version >= version {
			version = from.Version
		} else {
			from = nil
		}
		if m, ok := c.probe(ctx, version, from, sizes.Of(c).HeadProbes); ok {
			return m, nil
		}
	}
	return c.list(ctx)
}

// probe looks for the head among a version, which is m if that is not nil, and
// up to limit after it. Whatever goes wrong, it gives up and leaves it to list.
func (c *Chain) probe(ctx context.Context, version uint64, m *manifest.Manifest, limit uint64) (*manifest.Manifest, bool) {
	var data []byte // of version; only the head is worth decoding
	// Most probes end at once; a long one goes in ever wider steps.
	for last, width := version+limit, uint64(1); version <= last; width = min(2*width+1, parallel.MaxRequests-1, last-version+1) {
		found := append([][]byte{data}, make([][]byte, width)...)
		missing := make([]bool, len(found))
		err := parallel.Requests(ctx, len(found), func(ctx context.Context, i int) (err error) {
			if i > 0 || m == nil && data == nil {
				found[i], err = c.Store.Get(ctx, c.Dir.Manifest(version+uint64(i)))
			}
			missing[i] = errors.Is(err, errs.ErrNotFound)
			if missing[i] {
				return nil
			}
			return err
		})
		end := slices.Index(missing, true)
		switch {
		case err != nil || end == 0:
			return nil, false
		case end < 0:
			version, m, data = version+width, nil, found[width]
			continue
		case end > 1 || m == nil:
			return c.admit(ctx, version+uint64(end-1), found[end-1])
		}
		ok, err := c.genuine(ctx, m)
		return m, ok && err == nil
	}
	return nil, false
}

// admit returns the version in an object, if that is whole and genuine. Its annexes are read
// beside its parent, so they cost no round trip.
func (c *Chain) admit(ctx context.Context, version uint64, data []byte) (_ *manifest.Manifest, ok bool) {
	name := c.Dir.Manifest(version)
	m, err := manifest.Decode(name, data)
	if err != nil || m.Version != version {
		return nil, false
	}
	err = parallel.All(ctx, func(ctx context.Context) (err error) {
		ok, err = c.genuine(ctx, m)
		return err
	}, func(ctx context.Context) error {
		return c.Reader().Complete(ctx, name, m)
	})
	return m, ok && err == nil
}

// genuine reports whether the parent of m is still in the chain. The first
// version has none, so it must be the only one.
func (c *Chain) genuine(ctx context.Context, m *manifest.Manifest) (bool, error) {
	if m.Version == 1 {
		last, err := c.last(ctx)
		return last == 1, err
	}
	id, err := c.readID(ctx, m.Version-1)
	return id == m.Parent, err
}

// readID returns the ID of a version, or "" if there is none.
func (c *Chain) readID(ctx context.Context, version uint64) (string, error) {
	header := make([]byte, manifest.HeaderSize)
	err := c.Store.ReadAt(ctx, c.Dir.Manifest(version), header, 0)
	if errors.Is(err, errs.ErrNotFound) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "", nil
	}
	return manifest.IDOf(header), err
}

// list finds the head by listing. A listing is not atomic, so beside a commit
// and a collection it may show a version that is no longer the head, or none.
// It goes on for as long as each listing shows a later one.
func (c *Chain) list(ctx context.Context) (*manifest.Manifest, error) {
	var previous, highest uint64
	var incomplete error // of previous, which a collector may have overtaken
	for attempt, idle := 0, 0; idle < maxListings; attempt++ {
		last, err := c.last(ctx)
		if err != nil {
			return nil, err
		}
		if last <= highest {
			idle++
		}
		repeated := attempt > 0 && last == previous
		previous, highest = last, max(highest, last)
		if last == 0 {
			if repeated {
				return nil, c.missing(ctx)
			}
			continue
		}
		if repeated && incomplete != nil {
			return nil, incomplete
		}
		m, err := c.Get(ctx, last)
		if incomplete = nil; errors.Is(err, manifest.ErrNoAnnex) {
			incomplete = err
		}
		if incomplete != nil || errors.Is(err, errs.ErrNotFound) {
			continue
		}
		if err != nil || repeated { // repeated: its parent is damaged or was not synced
			return m, err
		}
		if m, ok := c.probe(ctx, last, m, sizes.Of(c).HeadProbes); ok {
			return m, nil
		}
	}
	return nil, errs.New(errs.ErrConflict, "the manifests in %s change too fast to find the latest", c.Dir)
}

// last returns the highest version in a listing, or zero.
func (c *Chain) last(ctx context.Context) (uint64, error) {
	versions, err := c.Versions(ctx)
	return slices.Max(append(versions, 0)), err
}

// Versions lists those that are stored, genuine or not, in no order.
func (c *Chain) Versions(ctx context.Context) (versions []uint64, err error) {
	objects, err := c.Store.List(ctx, c.Dir.Manifests())
	for _, o := range objects {
		if n := c.Dir.Parse(o.Name); n.Kind == manifest.KindManifest && !n.Temporary {
			versions = append(versions, n.Major)
		}
	}
	return versions, err
}

// missing tells a place that never had a database from one whose manifests are
// lost, which must not be taken for empty.
func (c *Chain) missing(ctx context.Context) error {
	objects, err := c.Store.List(ctx, string(c.Dir))
	if err != nil {
		return err
	}
	for _, o := range objects {
		n := c.Dir.Parse(o.Name)
		if n.Kind == manifest.KindManifest && !n.Temporary {
			break // it is being created just now
		}
		if n.Kind == manifest.KindData && n.Major > 0 || strings.HasPrefix(o.Name, c.Dir.Log()+"/") {
			if last, err := c.last(ctx); err != nil || last > 0 {
				break
			}
			return errs.Corrupt(c.Dir.Manifests(), "it is empty, though %s exists", o.Name)
		}
	}
	return ErrNoChain
}

// Sync makes the versions that are visible on a disk durable, since whoever
// created one may not have got that far.
func (c *Chain) Sync() error {
	if d, ok := c.Store.(store.Disk); ok {
		return d.SyncDir(c.Dir.Manifests())
	}
	return nil
}
