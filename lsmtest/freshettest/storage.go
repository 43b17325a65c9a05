package freshettest

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// The ways in which one operation fails.
var (
	diskFailures = []Fault{{}, {}, {Effect: ShortWrite}, {After: true}, {Err: store.ErrNoSpace}}

	objectFailures = []Fault{
		{Err: errors.New("409 conflicting request")},
		{Err: errors.New("429 too many requests")},
		{Err: errors.New("500 internal error")},
		{Err: errors.New("500 internal error"), After: true},
		{Err: errors.New("no reply"), After: true},
	}
)

// storage is what outlives a process: a disk, or a bucket.
type storage struct {
	*Injector             // of the present process
	store     store.Store // likewise

	clock  clock
	rng    *rand.Rand
	disks  []*FaultyDisk // one after each crash
	bucket store.Store
	trap   *trap
}

// A trap is an armed fault. It follows the database through restarts.
type trap struct {
	Fault
	injection *Injection
	start     int // the injector's count of operations
	struck    bool
}

func newStorage(objects bool, rng *rand.Rand) *storage {
	s := &storage{rng: rng}
	if objects {
		s.bucket = store.NewMemory()
		s.connect()
	} else {
		s.mount(NewFaultyDisk(rng.Uint64()))
	}
	return s
}

func (s *storage) mount(d *FaultyDisk) {
	s.disks, s.Injector, s.store = append(s.disks, d), d.Injector, d.Store()
}

// connect gives a new process its own way to the bucket.
func (s *storage) connect() {
	client := NewFaultyStore(s.bucket, s.rng.Uint64())
	s.Injector, s.store = client.Injector, client
}

// forFollower returns the store as another process sees it.
func (s *storage) forFollower() store.Store {
	if s.bucket == nil {
		return s.store
	}
	return NewFaultyStore(s.bucket, s.rng.Uint64())
}

// recover replaces crashed storage with what a new process finds. One time in
// three only the process has died, and what it did not sync is lost later, if ever.
func (s *storage) recover() {
	if t := s.trap; t != nil {
		s.lift()
		defer func() {
			if !t.struck {
				s.set()
			}
		}()
	}
	s.restart(s.bucket == nil && s.rng.IntN(3) == 0)
}

// restart gives a new process the storage as a kill leaves it, or else a loss of power.
func (s *storage) restart(killed bool) {
	switch {
	case s.bucket != nil:
		s.connect()
	case killed:
		s.mount(s.disks[len(s.disks)-1].KillCopy(s.rng.Uint64()))
	default:
		s.mount(s.disks[len(s.disks)-1].CrashCopy(s.rng.Uint64()))
	}
}

func (s *storage) arm(f lsmtest.Fault) (disarm func() bool) {
	failures := diskFailures
	if s.bucket != nil {
		failures = objectFailures
	}
	t := &trap{Fault: failures[s.rng.IntN(len(failures))]}
	if t.Nth = f.At; f.Crash {
		t.Effect, t.Err = Crash, nil
	}
	s.trap = t
	s.set()
	return func() bool {
		s.lift()
		s.trap = nil
		return t.struck
	}
}

func (s *storage) set() {
	s.trap.start = s.Stats().Count(OpAny)
	s.trap.injection = s.Inject(s.trap.Fault)
}

// lift goes by the count of operations, since one in the background may have been
// chosen and not yet been struck.
func (s *storage) lift() {
	t := s.trap
	t.injection.Release()
	t.struck = t.struck || s.Stats().Count(OpAny)-t.start >= t.Nth
}

func (s *storage) checkReleased() error {
	for i, d := range s.disks {
		if n := d.Handles(); n != 0 {
			return fmt.Errorf("%d files, mappings or locks have leaked on the disk that %d crashes left", n, i)
		}
	}
	return nil
}
