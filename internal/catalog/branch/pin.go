// Package branch keeps states of a database apart from its moving head: tags,
// forks, and the merge of a fork back into its parent.
//
// All rest on pins. A pin is a copy of a manifest, with the unflushed records in
// a tail, that an entry in the chain keeps from collection.
//
// Any process may run these beside the writer, so they never change a branch's tables
// or log a write. A merge is only planned here, for the writer to apply.
package branch

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/catalog"
	"github.com/freshet-db/freshet/internal/format/manifest"
	"github.com/freshet-db/freshet/internal/storage/blob"
	"github.com/freshet-db/freshet/wal"
)

// holdFor is how long collection waits for a pin that it has kept overtaking.
const holdFor = 10 * time.Minute

// errOvertaken says that a state was flushed or collected before it was pinned.
var errOvertaken = errors.New("overtaken")

// A State is a manifest and the records after its replay mark.
type State struct {
	*manifest.Manifest
	Records [][]byte

	// glanced says that the head was not checked after the records were read. The state
	// is then right only if the writer has committed nothing since.
	glanced bool
}

// A Source returns a state with every write that was acknowledged before the call.
type Source func(context.Context) (State, error)

// Capture is the Source of a branch that some other process may be writing.
func Capture(chain *catalog.Chain) Source {
	return func(ctx context.Context) (State, error) {
		head := chain.Known() // if it is stale, the check below finds out
		for chase := new(catalog.Chase); ; {
			s, readErr := readState(ctx, chain, head)
			if s.Manifest == nil {
				return s, readErr
			}
			var err error
			if head, err = chain.Head(ctx); err != nil {
				return s, err
			}
			if head.SameLog(&s.Content) {
				s.Manifest = head // it may have a table that the records need
				return s, readErr
			}
			if flushed, err := chase.Lost(ctx, chain, head); err != nil || flushed && head.Tail == nil {
				return State{Manifest: head}, err
			}
		}
	}
}

// Glance is Capture for one call of Pin. At first it leaves the check of the head
// to the pin's commit, which saves two round trips.
func Glance(chain *catalog.Chain) Source {
	first := true
	return func(ctx context.Context) (State, error) {
		if first {
			first = false
			if s, err := readState(ctx, chain, chain.Known()); err == nil {
				s.glanced = true
				return s, nil
			}
		}
		return Capture(chain)(ctx)
	}
}

// readState returns a manifest, or for nil the head, with its records. Both those and
// the error are void unless the replay mark has stayed where it was.
func readState(ctx context.Context, chain *catalog.Chain, m *manifest.Manifest) (s State, err error) {
	s.Manifest = m
	if m == nil {
		if s.Manifest, err = chain.Head(ctx); err != nil {
			return s, err
		}
	}
	if s.Records, err = manifest.ReadTail(ctx, &blob.Pool{Store: chain.Store}, s.Tail); err != nil {
		return s, err
	}
	log := wal.NewReader(chain.Store, chain.Dir.Log(), s.Log)
	sizes.Give(log, sizes.Of(chain))
	err = log.Read(ctx, func(record []byte) error {
		s.Records = append(s.Records, bytes.Clone(record))
		return nil
	})
	return s, err
}

// Load returns the state that a pin's object holds.
func Load(ctx context.Context, pool *blob.Pool, r *manifest.Reader, object string) (s State, err error) {
	s.Manifest, err = r.Read(ctx, object)
	switch {
	case err == nil:
		s.Records, err = manifest.ReadTail(ctx, pool, s.Tail)
	case errors.Is(err, manifest.ErrNoAnnex) && pool.Missing != nil:
		// An annex is kept for as long as the pin is.
		if gone := pool.Missing(ctx, object); !errors.Is(gone, errs.ErrCorrupt) {
			err = gone
		}
	case !errors.Is(err, errs.ErrNotFound):
	case pool.Missing != nil:
		err = pool.Missing(ctx, object)
	default:
		err = errs.New(errs.ErrExpired, "%s is gone: its tag or branch has been deleted", object)
	}
	return s, err
}

// An Amend checks or adds to the commit of a pin, and may change the pin.
type Amend func(next *manifest.Manifest, pin *manifest.Pin) error

// Pin keeps a state from source under a kind and name.
func Pin(ctx context.Context, chain *catalog.Chain, source Source, kind manifest.PinKind, name string, amend Amend) (s State, pin manifest.Pin, err error) {
	err = persist(ctx, chain, func(hold string) error {
		if s, err = source(ctx); err == nil {
			s, pin, err = pinState(ctx, chain, s, manifest.Pin{Kind: kind, Name: name}, hold, amend)
		}
		return err
	})
	return s, pin, err
}

// persist calls try until it is not overtaken. After the second time, it holds
// collection back under the ID that it passes, for try's commit to remove.
func persist(ctx context.Context, chain *catalog.Chain, try func(hold string) error) error {
	id := manifest.NewID()
	for attempt := 1; ; attempt++ {
		err := try(id)
		if !errors.Is(err, errOvertaken) {
			if err != nil && attempt > 2 {
				_, _ = chain.Commit(ctx, func(next *manifest.Manifest) error { return release(next, id) }) // or it lapses
			}
			return err
		}
		if attempt == 1 {
			continue
		}
		_, err = chain.Commit(ctx, func(next *manifest.Manifest) error {
			_ = release(next, id)
			next.Holds = append(next.Holds, manifest.Hold{ID: id, Base: next.Base, Until: chain.Now().UTC().Add(holdFor)})
			return nil
		})
		if err != nil {
			return errs.Without(err, errs.ErrUnknownOutcome)
		}
	}
}

// release removes a hold from a manifest.
func release(next *manifest.Manifest, hold string) error {
	i := slices.IndexFunc(next.Holds, func(h manifest.Hold) bool { return h.ID == hold })
	if i < 0 {
		return catalog.ErrUnchanged
	}
	next.Holds = slices.Delete(next.Holds, i, i+1)
	return nil
}

// pinState stores a state and commits a pin of it, of the given kind and name.
func pinState(ctx context.Context, chain *catalog.Chain, s State, pin manifest.Pin, hold string, amend Amend) (_ State, _ manifest.Pin, err error) {
	pinned := &manifest.Manifest{Version: s.Version, ID: manifest.NewID(), Time: chain.Now().UTC(), Content: s.Content}
	pinned.RestOn(s.Manifest)
	pin.Object, pin.Version, pin.Time = chain.Dir.Pinned(s.Base, manifest.ExtPin), s.Version, pinned.Time
	if pinned.Tail, err = manifest.WriteTail(ctx, chain.Store, chain.Dir.Pinned(s.Base, manifest.ExtTail), s.Records); err == nil {
		err = Write(ctx, chain, pin.Object, pinned)
	}
	if err != nil {
		// On a disk, a collector that has overtaken the pin takes its unfinished files.
		if head, headErr := chain.Head(ctx); headErr == nil && s.Base < head.Floor {
			err = errOvertaken
		}
		return s, pin, err
	}
	_, err = chain.Commit(ctx, func(next *manifest.Manifest) error {
		switch i := slices.IndexFunc(next.Pins, func(p *manifest.Pin) bool { return p.Object == pin.Object }); {
		case i >= 0:
			pin = *next.Pins[i]
			return catalog.ErrUnchanged
		case next.Pin(pin.Kind, pin.Name) != nil:
			return errs.New(errs.ErrConflict, "%s %q already exists", pin.Kind, pin.Name)
		case s.Base < next.Floor, s.glanced && s.Base != next.Base:
			//mutant:tag-from-stale-version
			return errOvertaken
		}
		_ = release(next, hold)
		err := amend(next, &pin)
		next.Pins = append(next.Pins, new(pin))
		return err
	})
	return State{Manifest: pinned, Records: s.Records}, pin, err
}

// Write stores a manifest as the object of a pin.
func Write(ctx context.Context, chain *catalog.Chain, object string, m *manifest.Manifest) error {
	data, err := m.Encode()
	if err != nil {
		return err
	}
	_, err = blob.UploadFrom(ctx, chain.Store, object, bytes.NewReader(data))
	return err
}

// Unpin removes a pin, or returns errs.ErrNotFound.
func Unpin(ctx context.Context, chain *catalog.Chain, kind manifest.PinKind, name string) error {
	for {
		object := "" // of the pin that was first seen
		_, err := chain.Commit(ctx, func(next *manifest.Manifest) error {
			pin := next.Pin(kind, name)
			if pin == nil || object != "" && pin.Object != object {
				return errs.New(errs.ErrNotFound, "there is no %s %q", kind, name)
			}
			object = pin.Object
			next.Pins = slices.DeleteFunc(next.Pins, func(p *manifest.Pin) bool { return p.Object == object })
			return nil
		})
		err = unlessRemoved(err)
		if object == "" || !errors.Is(err, errs.ErrNotFound) {
			return err
		}
	}
}

// unlessRemoved returns the error of a commit that removes something, or nil if
// that is gone after an attempt that may have landed.
func unlessRemoved(err error) error {
	if errors.Is(err, errs.ErrNotFound) && errors.Is(err, errs.ErrUnknownOutcome) && !errors.Is(err, catalog.ErrNoChain) {
		return nil
	}
	return err
}
