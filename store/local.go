package store

import (
	"path/filepath"

	"github.com/freshet-db/freshet/internal/storage/disk"
	"github.com/freshet-db/freshet/internal/storage/vfs"
)

// NewLocal returns the store in a directory, which the first write creates. It
// is a [Mapper], and several processes may share it. The file system must have
// hard links.
//
// A database recognises this store and keeps its log in appendable files.
// Behind a wrapper it passes for an object store, whose log has another format.
func NewLocal(dir string) Store {
	// The process may change its working directory later.
	if abs, err := filepath.Abs(dir); err == nil {
		dir = abs
	}
	return disk.New(vfs.OS{}, dir)
}
