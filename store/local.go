package store

import (
	"context"
	"path/filepath"

	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
)

// A Disk is a Store in a folder of a file system. A database on one keeps its log in
// appendable files, and its writers apart by a lock. On any other Store it keeps an object
// for each group of writes, and fences earlier writers. The two logs have different formats,
// so a database must always be opened as the one or the other.
//
// To wrap a Disk and have it stay one, embed this interface. The wrapper then sees every
// object, though not the appends to the log. One that embeds Store makes it an object store.
type Disk interface {
	Store
	Mapper

	// Path returns where an object or a folder lies in the file system.
	Path(name string) string
	// Lock takes the named file against other processes and other calls, or returns an
	// error that matches freshet.ErrLocked.
	Lock(name string) (unlock func() error, err error)
	// SyncDir makes the names in a folder durable, and the folders that lead to it.
	SyncDir(dir string) error
	// Turn waits until few enough uploads hold a file open. It is for a caller that starts
	// very many, none of which waits for another. Upload cannot know that, and never waits.
	Turn(ctx context.Context) (done func(), err error)

	// These give the log its files. They are for a wrapper to forward, not to use.
	FS() FileSystem
	CreateFile(name string) (File, error)
}

type (
	// A FileSystem is what a Disk keeps its files in. It is opaque.
	FileSystem = vfs.FS
	// A File is an open file of a FileSystem. It is opaque.
	File = vfs.File
)

var _ Disk = (*disk.Store)(nil)

// NewLocal returns the store in a directory, which the first write creates. It is a
// [Disk], and several processes may share it. The file system must have hard links.
func NewLocal(dir string) Store {
	// The process may change its working directory later.
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return disk.New(vfs.OS{}, dir)
}
