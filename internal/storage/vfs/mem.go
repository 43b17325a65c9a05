package vfs

import (
	"errors"
	"io/fs"
	"maps"
	"math"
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
	capacity int64   // negative: no limit
	handles  []*node // one for each open file, mapping and lock
}

// A node is a directory if it has entries, and otherwise a file.
type node struct {
	entries map[string]*node
	durable map[string]*node
	changes []change // those that lead from durable to entries

	content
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
	return m.used()
}

// used adds up the files that a name or a handle leads to.
func (m *Mem) used() (size int64) {
	seen := map[*node]bool{}
	for todo := append([]*node{m.root}, m.handles...); len(todo) > 0; todo = todo[1:] {
		if n := todo[0]; !seen[n] {
			seen[n] = true
			size += int64(len(n.data))
			todo = slices.AppendSeq(todo, maps.Values(n.entries))
		}
	}
	return size
}

// room returns the bytes by which the files may yet grow.
func (m *Mem) room() int64 {
	if m.capacity < 0 {
		return math.MaxInt64
	}
	return max(m.capacity-m.used(), 0)
}

// Handles returns the number of open files, mappings and locks.
func (m *Mem) Handles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.handles)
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
	dir.alter(change{node: n, to: name})
	return nil
}

func (n *node) alter(c change) {
	c.apply(n.entries)
	n.changes = append(n.changes, c)
}

// hold takes a handle on n, and returns the function that runs last, under
// the lock, and gives the handle up.
func (m *Mem) hold(n *node, last func()) func() error {
	m.handles = append(m.handles, n)
	return sync.OnceValue(func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		last()
		m.drop(n)
		return nil
	})
}

func (m *Mem) drop(n *node) {
	i := slices.Index(m.handles, n)
	m.handles = slices.Delete(m.handles, i, i+1)
}

// Open implements FS.
func (m *Mem) Open(path string, mode Mode) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mode == Create {
		if m.room() == 0 {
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
	m.handles = append(m.handles, n)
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
		dir.alter(change{node: n, from: name, to: toName})
	}
	return nil
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, name, n, err := m.findFile("remove", path)
	if err == nil {
		dir.alter(change{node: n, from: name})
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
	dir.alter(change{node: n, from: name})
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
