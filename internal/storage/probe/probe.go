// Package probe tests that a store refuses to create an object twice. It changes no
// object but its own.
//
// All safety between processes rests on that, and some stores, and proxies before
// them, ignore the condition without a word. Files can be moved to such a store, so
// whatever relies on it asks each time that it opens one for writing.
package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/store"
)

const (
	// maxFaults bounds the requests of one probe that may fail.
	maxFaults = 8
	// tidyTimeout bounds the removal of a probe's object.
	tidyTimeout = 5 * time.Second
)

// ErrIgnored is the verdict on a store that fails. It matches errs.ErrInvalid.
var ErrIgnored = errs.Invalid("the store ignores create-if-absent (If-None-Match), so writers would overwrite each other's commits")

// Check creates an empty object in dir twice, and removes it. It returns nil if the
// store refused the second, ErrIgnored if it did not, or else the store's error. A
// disk passes without a request.
func Check(ctx context.Context, st store.Store, dir string) error {
	if _, local := st.(store.Disk); local {
		return nil
	}
	name := path.Join(dir, "probe-"+rand.Text())
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
		defer cancel()
		_ = st.Delete(ctx, name) // an empty object is no burden
	}()
	return create(ctx, st, name, nil, false)
}

// CheckOn is Check for a caller that knows of a small object which, once it exists,
// is never changed or removed. If it does exist, CheckOn tries to create it again
// with the same bytes. That takes one request less, and no pause on a store that
// allows a name only one write a second.
func CheckOn(ctx context.Context, st store.Store, dir, name string) error {
	if _, local := st.(store.Disk); local {
		return nil
	}
	data, err := st.Get(ctx, name)
	if err != nil {
		return Check(ctx, st, dir)
	}
	return create(ctx, st, name, data, true)
}

// create creates an object until that is refused, or succeeds though it exists.
func create(ctx context.Context, st store.Store, name string, data []byte, exists bool) error {
	for faults := 0; ; {
		err := st.Create(ctx, name, data)
		switch {
		case errors.Is(err, errs.ErrExist):
			return nil
		case err == nil && exists:
			return ErrIgnored
		case err == nil:
			exists = true
		default:
			faults++
			if faults == maxFaults || ctx.Err() != nil {
				return fmt.Errorf("testing create-if-absent: %w", err)
			}
		}
	}
}
