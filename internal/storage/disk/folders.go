package disk

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/freshet-db/freshet/internal/storage/vfs"
)

// maxAttempts bounds the race of making a folder against pruning it.
const maxAttempts = 100

// CreateFile opens a new file, making the folders that lead to it. Nothing is
// durable before SyncDir.
func (s *Store) CreateFile(name string) (f vfs.File, err error) {
	err = s.inFolder(name, func() (err error) {
		f, err = s.fs.Open(s.Path(name), vfs.Create)
		return err
	})
	return f, err
}

// inFolder runs create, and runs it again after making name's folder if that is missing.
func (s *Store) inFolder(name string, create func() error) error {
	err := create()
	for i := 0; i < maxAttempts && errors.Is(err, fs.ErrNotExist); i++ {
		if err = s.makeAll(s.Path(path.Dir(name))); err == nil {
			err = create()
		}
	}
	return err
}

func (s *Store) makeAll(dir string) error {
	err := s.fs.Mkdir(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = s.makeAll(parent); err == nil {
			err = s.fs.Mkdir(dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err == nil && len(dir) < len(s.root) {
		return s.fs.SyncDir(filepath.Dir(dir)) // above what SyncDir covers
	}
	return err
}

// SyncDir makes the names in a folder durable, and the folders that lead to
// it: whoever made them may have died before it synced them. A missing folder
// is no error.
func (s *Store) SyncDir(dir string) error {
	if dir != "." {
		if _, err := CheckDir(dir); err != nil {
			return err
		}
	}
	for dir = path.Clean(dir); dir != "."; dir = path.Dir(dir) {
		if err := unlessMissing(s.fs.SyncDir(s.Path(dir))); err != nil {
			return err
		}
	}
	if err := s.fs.SyncDir(s.root); err != nil || s.anchored.Load() {
		return unlessMissing(err)
	}
	// A parent that is closed to us was not changed by us.
	if err := s.fs.SyncDir(filepath.Dir(s.root)); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	s.anchored.Store(true)
	return nil
}
