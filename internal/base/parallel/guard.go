package parallel

import (
	"runtime/debug"
	"sync"
	"unsafe"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// A Guarded is a call within which a fault in a mapping is an error.
type Guarded struct{ outer bool }

// Guard keeps a mapped file from ending the process. Reading a page that the file
// no longer has, or that the disk cannot deliver, raises a signal, and Go makes
// that a panic only on goroutines that ask. So each goroutine that reads a mapping
// does it below a function that begins:
//
//	defer parallel.Guard().End(&err)
//
// What lies between that and the read must release its locks by defer. The steps
// of this package's loops are guarded already.
func Guard() Guarded { return Guarded{debug.SetPanicOnFault(true)} }

// End must be deferred directly. After a fault it sets *err to an ErrCorrupt. Any
// other panic goes on, that of a nil pointer too.
func (g Guarded) End(err *error) {
	debug.SetPanicOnFault(g.outer)
	switch p := recover().(type) {
	case nil:
	case interface{ Addr() uintptr }:
		*err = errs.Corrupt(fileAt(p.Addr()), "it was cut short while in use, or the disk cannot read it")
	default:
		panic(p)
	}
}

type mapping struct{ start, end uintptr }

var mappings sync.Map // *mapping to the name of its file

// Name gives the name by which a fault in data is reported, until forget is called.
func Name(data []byte, name string) (forget func()) {
	start := uintptr(unsafe.Pointer(unsafe.SliceData(data)))
	m := &mapping{start, start + uintptr(len(data))}
	mappings.Store(m, name)
	return func() { mappings.Delete(m) }
}

func fileAt(address uintptr) string {
	for key, name := range mappings.Range {
		if m := key.(*mapping); m.start <= address && address < m.end {
			return name.(string)
		}
	}
	return "a mapped file"
}
