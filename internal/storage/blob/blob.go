// Package blob reads checksummed parts of stored objects, from a mapping where
// the store offers one. It owns the mappings, and so knows which objects are in
// use. It parses no format, and deletes nothing.
package blob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/base/wire"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/store"
)

// A File describes a whole object.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc"`
}

// All returns the extent of the whole object.
func (f File) All() Extent { return Extent{Size: f.Size, CRC: f.CRC} }

// An Extent is a part of an object and its CRC32C.
type Extent struct {
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	CRC    uint32 `json:"crc"`
}

// Append appends the binary form of e.
func (e Extent) Append(dst []byte) []byte {
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, e.Offset), e.Size), e.CRC)
}

// ReadExtent reads what Extent.Append wrote.
func ReadExtent(r *wire.Reader) Extent {
	return Extent{int64(r.Int()), int64(r.Int()), r.Uint32()}
}

// A Pool is a store that shares its open objects, and one cache, among all who read them.
type Pool struct {
	sizes.Carrier
	store.Store
	Budget *budget.Budget
	// Missing, if set, gives the error for an object that is not in the store, which
	// may have been collected. Otherwise that is damage.
	Missing func(ctx context.Context, name string) error
	// Released, if set, is called when an object is no longer in use.
	Released func()

	mu   sync.Mutex
	open map[string]*Object
	// Unlisted has the open objects that are not listed: see Relist.
	listed, unlisted map[string]bool
}

// Remote reports whether reads are requests, and not loads from a mapping.
func (p *Pool) Remote() bool {
	_, mapped := p.Store.(store.Mapper)
	return !mapped
}

// Whole returns all of an object that no pool has: mapped, if the store can. The bytes are
// valid until release is called.
func Whole(ctx context.Context, st store.Store, name string) (data []byte, release func() error, err error) {
	if mapper, ok := st.(store.Mapper); ok {
		return mapper.Map(ctx, name)
	}
	data, err = st.Get(ctx, name)
	return data, func() error { return nil }, err
}

// Acquire returns an object, which the caller must release. It does no I/O.
func (p *Pool) Acquire(f File) *Object {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.open[f.Name]
	if o == nil {
		p.init()
		o = &Object{File: f, Shelf: p.Budget.NewShelf(), pool: p}
		p.open[f.Name] = o
		if !p.listed[f.Name] {
			p.unlisted[f.Name] = true
		}
	}
	o.refs++
	return o
}

func (p *Pool) init() {
	if p.open == nil {
		p.open, p.listed, p.unlisted = map[string]*Object{}, map[string]bool{}, map[string]bool{}
	}
}

// InUse reports whether an object is acquired.
func (p *Pool) InUse(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open[name] != nil
}

// Relist takes some objects off the list of those that Unlisted leaves out, and then puts some on it.
func (p *Pool) Relist(off, on iter.Seq[File]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.init()
	for f := range off {
		delete(p.listed, f.Name)
		if p.open[f.Name] != nil {
			p.unlisted[f.Name] = true
		}
	}
	for f := range on {
		p.listed[f.Name] = true
		delete(p.unlisted, f.Name)
	}
}

// Unlisted returns the names of the objects that are acquired and not listed. Its cost does
// not depend on those that are listed. The set is the caller's.
func (p *Pool) Unlisted() map[string]bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	names := make(map[string]bool, len(p.unlisted))
	maps.Copy(names, p.unlisted)
	names, p.unlisted = p.unlisted, names // a map never shrinks, and the next walk would visit all its room
	return names
}

// Fetch returns a checked copy of a whole object.
func (p *Pool) Fetch(ctx context.Context, f File) ([]byte, error) {
	data, err := p.Get(ctx, f.Name)
	if err != nil {
		return nil, p.explain(ctx, f.Name, err)
	}
	return data, check(f.Name, data, f.All())
}

// explain turns a store's error for an object that should be whole into a database's.
func (p *Pool) explain(ctx context.Context, name string, err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errs.Corrupt(name, "it is shorter than was written")
	case !errors.Is(err, errs.ErrNotFound):
		return err
	case p.Missing != nil:
		return p.Missing(ctx, name)
	default:
		return errs.Corrupt(name, "it is missing")
	}
}

func check(name string, data []byte, e Extent) error {
	if int64(len(data)) != e.Size || wire.Checksum(data) != e.CRC {
		return errs.Corrupt(name, "the %d bytes at offset %d fail their checksum", e.Size, e.Offset)
	}
	return nil
}

// An Object is an immutable object that is in use.
type Object struct {
	File
	// Shelf is charged for all that is cached of the object. The last Release closes it.
	Shelf *budget.Shelf

	pool  *Pool
	refs  int                 // guarded by pool.mu
	whole budget.Slot[[]byte] // the mapping, or a small remote object
	unmap func() error

	// The last byte of the mapping that is not zero, and its value, for Uncut.
	last    *byte
	lastWas byte
}

// Pool returns the pool of the object.
func (o *Object) Pool() *Pool { return o.pool }

// Release ends one use. After the last, nothing read from a mapping is valid.
func (o *Object) Release() {
	p := o.pool
	p.mu.Lock()
	o.refs--
	last := o.refs == 0
	if last {
		delete(p.open, o.Name)
		delete(p.unlisted, o.Name)
	}
	p.mu.Unlock()
	if !last {
		return
	}
	o.Shelf.Close()
	if o.unmap != nil {
		_ = o.unmap() // a read-only mapping has nothing to lose
	}
	if p.Released != nil {
		p.Released()
	}
}

// Uncut returns an error if a mapped file has been truncated since Read first
// succeeded, which it must have. It is for bytes that were checked earlier: where a
// cut falls within a page, the rest of that page turns to zeros and raises no fault.
// It reads the mapping, so it too needs a [parallel.Guard].
func (o *Object) Uncut() error {
	if o.last != nil && *o.last != o.lastWas {
		return errs.Corrupt(o.Name, "it was cut short while in use")
	}
	return nil
}

// Ranged reports whether each read is a request for its own bytes alone.
func (o *Object) Ranged() bool { return o.pool.Remote() && o.Size > sizes.Of(o.pool).SmallObject }

// ReadUnchecked fills p from an offset, for a format that has checksums of its own.
func (o *Object) ReadUnchecked(ctx context.Context, p []byte, offset int64) error {
	if offset < 0 || int64(len(p)) > o.Size-offset {
		return errs.Corrupt(o.Name, "%d bytes at offset %d lie outside its %d bytes", len(p), offset, o.Size)
	}
	return o.pool.explain(ctx, o.Name, o.pool.ReadAt(ctx, o.Name, p, offset))
}

// Read returns the checked bytes of an extent, which must not be written to,
// and how many bytes of heap they hold.
func (o *Object) Read(ctx context.Context, e Extent) (data []byte, heap int, err error) {
	defer parallel.Guard().End(&err)
	if e.Offset < 0 || e.Size < 0 || e.Size > o.Size-e.Offset {
		return nil, 0, errs.Corrupt(o.Name, "%d bytes at offset %d lie outside its %d bytes", e.Size, e.Offset, o.Size)
	}
	if e.Size == 0 {
		return nil, 0, nil
	}
	remote := o.pool.Remote()
	if o.Ranged() {
		data = make([]byte, e.Size)
		err = o.pool.ReadAt(ctx, o.Name, data, e.Offset)
	} else if data, err = o.whole.Load(ctx, o.Shelf, func() ([]byte, int, error) { return o.load(ctx) }); err == nil {
		data = slices.Clip(data[e.Offset:][:e.Size])
		if remote {
			data = slices.Clone(data) // or it would keep the whole object from being freed
		}
	}
	if err != nil {
		return nil, 0, o.pool.explain(ctx, o.Name, err)
	}
	if remote {
		heap = len(data)
	}
	return data, heap, check(o.Name, data, e)
}

func (o *Object) load(ctx context.Context) ([]byte, int, error) {
	mapper, ok := o.pool.Store.(store.Mapper)
	if !ok {
		data := make([]byte, o.Size)
		return data, len(data), o.pool.ReadAt(ctx, o.Name, data, 0)
	}
	data, unmap, err := mapper.Map(ctx, o.Name)
	if err != nil {
		return nil, 0, err
	}
	if int64(len(data)) < o.Size {
		return nil, 0, errors.Join(io.ErrUnexpectedEOF, unmap())
	}
	if err := o.noteEnd(data[:o.Size]); err != nil {
		return nil, 0, errors.Join(err, unmap())
	}
	o.unmap = unmap
	return data, 0, nil
}

func (o *Object) noteEnd(data []byte) (err error) {
	defer parallel.Guard().End(&err)
	data = bytes.TrimRight(data, "\x00")
	if len(data) > 0 {
		o.last, o.lastWas = &data[len(data)-1], data[len(data)-1]
	}
	return nil
}

// Each is parallel.Requests where reads are requests, and otherwise a loop.
func (p *Pool) Each(ctx context.Context, n int, fn func(ctx context.Context, i int) error) error {
	return parallel.Cancelling(ctx, parallel.Width(p.Remote()), n, fn)
}
