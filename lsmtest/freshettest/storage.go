package freshettest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"

	"github.com/freshet-db/freshet/internal/testing/fault"
	"github.com/freshet-db/freshet/lsmtest"
	"github.com/freshet-db/freshet/store"
)

// A failure is the faults that come into force at one operation. Where several are due,
// the first strikes.
type failure []Fault

const opReads = OpAny &^ OpChanges

// lasting is more operations than any retry loop makes for one request.
const lasting = 24

var (
	errServer  = errors.New("500 internal error")
	errNoReply = errors.New("no reply")

	// The first five of each strike one operation, and the others are outages.
	diskFailures = []failure{
		{{}}, {{}}, {{Effect: ShortWrite}}, {{After: true}}, {{Err: store.ErrNoSpace}},
		{{Times: 3}},
		{{Err: store.ErrNoSpace, Ops: OpChanges, Times: lasting}},
		{{Err: syscall.EMFILE, Ops: OpOpen | OpCreateFile, Times: lasting}},
	}
	objectFailures = []failure{
		{{Err: errors.New("409 conflicting request")}},
		{{Err: errors.New("429 too many requests")}},
		{{Err: errServer}},
		{{Err: errServer, After: true}},
		{{Err: errNoReply, After: true}},
		{{Err: errNoReply, After: true, Times: 3}},
		{{Err: errNoReply, After: true}, {Err: errServer, Ops: opReads, Times: lasting}},
		{{Err: errNoReply, After: true}, {Err: errServer, Times: lasting}},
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
	failure
	at         int // the operation at which it starts, from 1
	injections []*Injection
	start      int // the injector's count of operations
	struck     bool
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
	s.Injector, s.store = client.Injector, fickleStore{client}
}

// forFollower returns the store as another process sees it.
func (s *storage) forFollower() store.Store {
	if s.bucket == nil {
		return s.store
	}
	return fickleStore{NewFaultyStore(s.bucket, s.rng.Uint64())}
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
	t := &trap{failure: failures[s.rng.IntN(len(failures))], at: f.At}
	if f.Crash {
		t.failure = failure{{Effect: Crash, After: t.failure[0].After}}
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
	t := s.trap
	t.start, t.injections = s.Stats().Count(OpAny), nil
	for _, f := range t.failure {
		t.injections = append(t.injections, fault.InjectAfter(s.Injector, t.at-1, f))
	}
}

// lift goes by the count of operations, since one in the background may have been
// chosen and not yet been struck.
func (s *storage) lift() {
	t := s.trap
	for _, j := range t.injections {
		j.Release()
	}
	t.struck = t.struck || s.Stats().Count(OpAny)-t.start >= t.at
}

func (s *storage) checkReleased() error {
	for i, d := range s.disks {
		if n := d.Handles(); n != 0 {
			return fmt.Errorf("%d files, mappings or locks have leaked on the disk that %d crashes left", n, i)
		}
	}
	return nil
}
