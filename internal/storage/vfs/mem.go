package vfs

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// Mem is a file system in memory that knows what has been synced. All paths
// start at its root.
type Mem struct {
	mu       sync.Mutex
	root     *node
	capacity int64 // negative: no limit
	used     int64
	handles  int
}

// A node is a directory if it has entries, and otherwise a file.
type node struct {
	entries map[string]*node
	durable map[string]*node
	changes []change // those that lead from durable to entries

	content
	refs   int // names and handles; the space is free at zero
	locked bool
}

// A change to a directory is atomic. It takes one name from a node, gives it
// another, or both.
type change struct {
	node     *node
	from, to string
}

func (c change) apply(entries map[string]*node) {
	if entries[c.from] == c.node {
		delete(entries, c.from)
	}
	if c.to != "" {
		entries[c.to] = c.node
	}
}

var errNotEmpty = errors.New("directory not empty")

// NewMem returns an empty file system with unlimited space.
func NewMem() *Mem { return &Mem{root: newDir(), capacity: -1} }

func newDir() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

func (n *node) isDir() bool { return n != nil && n.entries != nil }

// SetCapacity limits the total size of the files. A negative size lifts the limit.
func (m *Mem) SetCapacity(size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = size
}

// Used returns the total size of the files, removed but open ones included.
func (m *Mem) Used() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used
}

// Handles returns the number of open files, mappings and locks.
func (m *Mem) Handles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.handles
}

// find returns what is at path, or nil, and the directory that holds or would
// hold it. That is nil if it does not exist, and for the root.
func (m *Mem) find(path string) (dir *node, name string, n *node) {
	n = m.root
	for part := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		if part == "" || part == "." {
			continue
		}
		if !n.isDir() {
			return nil, "", nil
		}
		dir, name, n = n, part, n.entries[part]
	}
	return dir, name, n
}

func (m *Mem) findFile(op, path string) (dir *node, name string, n *node, err error) {
	dir, name, n = m.find(path)
	if n == nil || n.isDir() {
		err = pathError(op, path, fs.ErrNotExist)
	}
	return dir, name, n, err
}

func (m *Mem) findDir(op, path string) (dir *node, name string, n *node, err error) {
	dir, name, n = m.find(path)
	if !n.isDir() {
		err = pathError(op, path, fs.ErrNotExist)
	}
	return dir, name, n, err
}

// add gives n a name that must be free.
func (m *Mem) add(op, path string, n *node) error {
	dir, name, old := m.find(path)
	switch {
	case old != nil:
		return pathError(op, path, fs.ErrExist)
	case dir == nil:
		return pathError(op, path, fs.ErrNotExist)
	}
	m.alter(dir, change{node: n, to: name})
	return nil
}

func (m *Mem) alter(dir *node, c change) {
	if c.to != "" {
		c.node.refs++
		if old := dir.entries[c.to]; old != nil {
			m.unref(old)
		}
	}
	if c.from != "" {
		m.unref(c.node)
	}
	c.apply(dir.entries)
	dir.changes = append(dir.changes, c)
}

func (m *Mem) unref(n *node) {
	n.refs--
	if n.refs == 0 {
		m.used -= int64(len(n.data))
	}
}

// hold counts a handle on n, and returns the function that runs last, under
// the lock, and gives the handle up.
func (m *Mem) hold(n *node, last func()) func() error {
	n.refs++
	m.handles++
	return sync.OnceValue(func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		last()
		m.handles--
		m.unref(n)
		return nil
	})
}

// Open implements FS.
func (m *Mem) Open(path string, mode Mode) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mode == Create {
		if m.capacity >= 0 && m.used >= m.capacity {
			return nil, pathError("open", path, errs.ErrNoSpace)
		}
		if err := m.add("open", path, &node{}); err != nil {
			return nil, err
		}
	}
	_, _, n, err := m.findFile("open", path)
	if err != nil {
		return nil, err
	}
	n.refs++
	m.handles++
	return &MemFile{fs: m, node: n, path: path, writable: mode != Read}, nil
}

// Map implements FS. Unmapping overwrites the bytes, to expose a later use.
func (m *Mem) Map(path string) ([]byte, func() error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _, n, err := m.findFile("map", path)
	if err != nil {
		return nil, nil, err
	}
	size := len(n.data)
	data := append(make([]byte, 0, (size+7)&^7), n.data...)[:size:size]
	return data, m.hold(n, func() {
		for i := range data {
			data[i] = 0xdb
		}
	}), nil
}

// Lock implements FS.
func (m *Mem) Lock(path string) (func() error, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _, n := m.find(path)
	if n == nil {
		n = &node{}
		if err := m.add("lock", path, n); err != nil {
			return nil, err
		}
	}
	if n.locked {
		return nil, pathError("lock", path, errs.ErrLocked)
	}
	n.locked = true
	return m.hold(n, func() { n.locked = false }), nil
}

// Link implements FS.
func (m *Mem) Link(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _, n, err := m.findFile("link", from)
	if err != nil {
		return err
	}
	return m.add("link", to, n)
}

// Rename implements FS.
func (m *Mem) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, name, n, err := m.findFile("rename", from)
	if err != nil {
		return err
	}
	toDir, toName, old := m.find(to)
	if toDir != dir || old.isDir() {
		return pathError("rename", to, fs.ErrInvalid)
	}
	if old != n {
		m.alter(dir, change{node: n, from: name, to: toName})
	}
	return nil
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, name, n, err := m.findFile("remove", path)
	if err == nil {
		m.alter(dir, change{node: n, from: name})
	}
	return err
}

// Mkdir implements FS.
func (m *Mem) Mkdir(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.add("mkdir", path, newDir())
}

// RemoveDir implements FS.
func (m *Mem) RemoveDir(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, name, n, err := m.findDir("rmdir", path)
	if err != nil {
		return err
	}
	if len(n.entries) > 0 || dir == nil {
		return pathError("rmdir", path, errNotEmpty)
	}
	// No later SyncDir can reach n, and a directory that comes back is empty.
	n.durable, n.changes = map[string]*node{}, nil
	m.alter(dir, change{node: n, from: name})
	return nil
}

// ReadDir implements FS.
func (m *Mem) ReadDir(path string) ([]Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _, dir, err := m.findDir("readdir", path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(dir.entries))
	for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
		n := dir.entries[name]
		entries = append(entries, Entry{Name: name, Size: int64(len(n.data)), Dir: n.isDir()})
	}
	return entries, nil
}

// SyncDir implements FS.
func (m *Mem) SyncDir(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, _, dir, err := m.findDir("sync", path)
	if err != nil {
		return err
	}
	for _, c := range dir.changes {
		c.apply(dir.durable)
	}
	dir.changes = nil
	return nil
}
