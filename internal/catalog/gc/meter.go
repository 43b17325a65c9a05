package gc

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/gate"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/store"
)

// A Use is what keeps an object in the store, as one branch sees it. Of several, the first counts.
// freshet.DiskUsage documents them.
type Use uint8

// The uses.
const (
	Live Use = iota
	Dead
	Indexes
	Log
	Tags
	Branches
	Snapshots
	Retained
	Other
)

// Usage is bytes by their use.
type Usage [Other + 1]int64

// A Meter tells what the objects in a store are kept for, in one listing. Pins never change, so
// it reads each only once, until one of them is removed. The zero Meter is ready, for any one
// branch, and is safe for concurrent use.
type Meter struct {
	lock   gate.Lock
	read   map[string]bool // the objects of pins
	pinned map[string]Use  // all that those keep
}

// Measure returns the bytes of every object in the chain's store.
func (m *Meter) Measure(ctx context.Context, chain *catalog.Chain) (u Usage, err error) {
	head, err := chain.Head(ctx)
	if err != nil {
		return u, err
	}
	objects, err := listAll(ctx, chain.Store)
	if err != nil {
		return u, err
	}
	dead := deadShares(head)
	err = m.classify(ctx, chain, head, objects, func(o store.Object, use Use) {
		waste := int64(dead[o.Name] * float64(o.Size))
		u[Dead] += waste
		u[use] += o.Size - waste
	})
	return u, err
}

// listAll lists a store. A folder may hold another that is none of ours and cannot be read, such
// as lost+found, and then those of the branches must do.
func listAll(ctx context.Context, st store.Store) ([]store.Object, error) {
	objects, err := st.List(ctx, "")
	if !errors.Is(err, fs.ErrPermission) {
		return objects, err
	}
	main, mainErr := st.List(ctx, string(manifest.Main))
	forks, forksErr := st.List(ctx, manifest.Forks)
	return append(main, forks...), errors.Join(mainErr, forksErr)
}

// deadShares estimates, by name, how much of each generation is dead rows and deletes.
func deadShares(head *manifest.Manifest) map[string]float64 {
	shares := map[string]float64{}
	for _, t := range head.Tables {
		for _, g := range t.Generations {
			live := float64(g.Rows-g.Dead()) / float64(max(g.Rows, 1))
			shares[g.Name] = 1 - live*float64(g.Bytes+1)/float64(g.Bytes+1+g.DeleteBytes)
		}
	}
	return shares
}

// classify passes each object to fn with its use. Generations of the head count as Live.
func (m *Meter) classify(ctx context.Context, chain *catalog.Chain, head *manifest.Manifest, objects []store.Object, fn func(store.Object, Use)) error {
	if err := m.lock.Lock(ctx); err != nil {
		return err
	}
	defer m.lock.Unlock()
	if err := m.readPins(ctx, chain, head.Pins); err != nil {
		return err
	}
	current, held := currentUses(chain.Dir, head), map[string]bool{}
	for _, name := range head.Writer.Held {
		held[name] = true
	}
	dropped := func(name string) bool {
		return slices.ContainsFunc(head.Dropped, func(dir manifest.Dir) bool { return within(name, string(dir)) })
	}
	useOf := func(name string) Use {
		if use, ok := current[name]; ok {
			return use
		}
		if use, ok := m.pinned[name]; ok {
			return use
		}
		switch {
		case held[name]:
			return Snapshots
		case within(name, chain.Dir.Log()):
			return Log
		case predates(chain.Dir.Parse(name), head), dropped(name):
			return Retained
		case !within(name, string(chain.Dir)) && (within(name, string(manifest.Main)) || within(name, manifest.Forks)):
			return Branches
		default:
			return Other
		}
	}
	for _, o := range objects {
		fn(o, useOf(o.Name))
	}
	return nil
}

func within(name, dir string) bool { return strings.HasPrefix(name, dir+"/") }

// currentUses returns the use of each object of the head.
func currentUses(dir manifest.Dir, head *manifest.Manifest) map[string]Use {
	byExt := map[string]Use{manifest.ExtGeneration: Live, manifest.ExtDeletions: Dead, manifest.ExtIndex: Indexes, manifest.ExtTail: Log}
	uses := map[string]Use{dir.Manifest(head.Version): Other}
	for _, f := range head.Annexes() {
		uses[f.Name] = Other
	}
	for f := range head.Files() {
		uses[f.Name] = byExt[path.Ext(f.Name)]
	}
	return uses
}

// readPins brings the meter up to date with a head's pins. One that is gone or damaged keeps
// nothing here: no deletion rests on a meter's word.
func (m *Meter) readPins(ctx context.Context, chain *catalog.Chain, pins []*manifest.Pin) error {
	unread := slices.DeleteFunc(slices.Clone(pins), func(p *manifest.Pin) bool { return m.read[p.Object] })
	if m.read == nil || len(pins)-len(unread) < len(m.read) {
		m.read, m.pinned, unread = map[string]bool{}, map[string]Use{}, pins
	}
	byKind := map[manifest.PinKind]Use{manifest.Tag: Tags, manifest.Fork: Branches, manifest.Merge: Branches, manifest.Copy: Snapshots}
	var mu sync.Mutex
	var last [Other]manifest.Content // of each use, whose files are noted
	reader := chain.Reader()
	return parallel.Requests(ctx, len(unread), func(ctx context.Context, i int) error {
		object, use := unread[i].Object, byKind[unread[i].Kind]
		state, err := reader.Read(ctx, object)
		if errors.Is(err, errs.ErrNotFound) || errors.Is(err, errs.ErrCorrupt) {
			return nil
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, f := range slices.AppendSeq(state.Annexes(), state.Without(&last[use]).Files()) {
			if other, ok := m.pinned[f.Name]; !ok || use < other {
				m.pinned[f.Name] = use
			}
		}
		m.read[object], m.pinned[object], last[use] = true, use, state.Content
		return nil
	})
}
