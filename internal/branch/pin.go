// Package branch keeps states of a database apart from its moving head: tags,
// forks, and the merge of a fork back into its parent.
//
// All rest on pins. A pin is a copy of a manifest, with the unflushed records in
// a tail, that an entry in the chain keeps from collection.
package branch

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/freshet-db/freshet/internal/blob"
	"github.com/freshet-db/freshet/internal/errs"
	"github.com/freshet-db/freshet/internal/manifest"
	"github.com/freshet-db/freshet/wal"
)

// errOvertaken says that a state was flushed or collected before it was pinned.
var errOvertaken = errors.New("overtaken")

// A State is a manifest and the records after its replay mark.
type State struct {
	*manifest.Manifest
	Records [][]byte
}

// A Source returns a state with every write that was acknowledged before the call.
type Source func(context.Context) (State, error)

// Capture is the Source of a branch that some other process may be writing.
func Capture(chain *manifest.Chain) Source {
	return func(ctx context.Context) (State, error) {
		head := chain.Known() // if it is stale, the check below finds out
		for {
			s, readErr := read(ctx, chain, head)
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
		}
	}
}

// read returns a manifest, or for nil the head, with its records. Both those and
// the error are void unless the replay mark has stayed where it was.
func read(ctx context.Context, chain *manifest.Chain, m *manifest.Manifest) (s State, err error) {
	if s.Manifest = m; m == nil {
		if s.Manifest, err = chain.Head(ctx); err != nil {
			return s, err
		}
	}
	if s.Records, err = manifest.ReadTail(ctx, &blob.Pool{Store: chain.Store}, s.Tail); err != nil {
		return s, err
	}
	err = wal.NewReader(chain.Store, chain.Dir.Log(), s.Log).Read(ctx, func(record []byte) error {
		s.Records = append(s.Records, bytes.Clone(record))
		return nil
	})
	return s, err
}

// Load returns the state that a pin's object holds.
func Load(ctx context.Context, pool *blob.Pool, object string) (s State, err error) {
	if s.Manifest, err = manifest.Read(ctx, pool.Store, object); err == nil {
		s.Records, err = manifest.ReadTail(ctx, pool, s.Tail)
	} else if errors.Is(err, errs.ErrNotFound) {
		err = errs.New(errs.ErrExpired, "%s is gone: its tag or branch has been deleted", object)
	}
	return s, err
}

// An Amend checks or adds to the commit of a pin.
type Amend func(next *manifest.Manifest, pin manifest.Pin) error

// Pin keeps a state from source under a kind and name.
func Pin(ctx context.Context, chain *manifest.Chain, source Source, kind manifest.PinKind, name string, amend Amend) (State, manifest.Pin, error) {
	for {
		s, err := source(ctx)
		if err != nil {
			return s, manifest.Pin{}, err
		}
		s, pin, err := pinState(ctx, chain, s, kind, name, amend)
		if !errors.Is(err, errOvertaken) {
			return s, pin, err
		}
		if _, err := chain.Head(ctx); err != nil {
			return s, pin, err
		}
	}
}

func pinState(ctx context.Context, chain *manifest.Chain, s State, kind manifest.PinKind, name string, amend Amend) (_ State, pin manifest.Pin, err error) {
	pinned := &manifest.Manifest{Version: s.Version, ID: manifest.NewID(), Time: chain.Now().UTC(), Content: s.Content}
	pin = manifest.Pin{Kind: kind, Name: name, Object: chain.Dir.Pinned(s.Base, manifest.ExtPin), Version: s.Version, Time: pinned.Time}
	if pinned.Tail, err = manifest.WriteTail(ctx, chain.Store, chain.Dir.Pinned(s.Base, manifest.ExtTail), s.Records); err != nil {
		return s, pin, err
	}
	if err := Write(ctx, chain, pin.Object, pinned); err != nil {
		return s, pin, err
	}
	_, err = chain.Commit(ctx, func(next *manifest.Manifest) error {
		switch old := next.Pin(kind, name); {
		case old != nil && old.Object == pin.Object:
			return manifest.ErrUnchanged
		case old != nil:
			return errs.New(errs.ErrConflict, "%s %q already exists", kind, name)
		case s.Base < next.Floor:
			return errOvertaken
		}
		next.Pins = append(next.Pins, pin)
		return amend(next, pin)
	})
	return State{pinned, s.Records}, pin, err
}

// Write stores a manifest as the object of a pin.
func Write(ctx context.Context, chain *manifest.Chain, object string, m *manifest.Manifest) error {
	data, err := m.Encode()
	if err != nil {
		return err
	}
	_, err = blob.Upload(ctx, chain.Store, object, func(w *blob.Writer) error {
		_, err := w.Write(data)
		return err
	})
	return err
}

// Unpin removes a pin, or returns errs.ErrNotFound.
func Unpin(ctx context.Context, chain *manifest.Chain, kind manifest.PinKind, name string) error {
	object := "" // of the pin that was first seen
	_, err := chain.Commit(ctx, func(next *manifest.Manifest) error {
		switch pin := next.Pin(kind, name); {
		case pin == nil && object == "":
			return errs.New(errs.ErrNotFound, "there is no %s %q", kind, name)
		case pin == nil || object != "" && pin.Object != object:
			return manifest.ErrUnchanged
		default:
			object = pin.Object
		}
		next.Pins = slices.DeleteFunc(next.Pins, func(p manifest.Pin) bool { return p.Object == object })
		return nil
	})
	return err
}
