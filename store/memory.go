package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/storage/disk"
)

// NewMemory returns an empty store that lives in memory. It is a [Mapper].
func NewMemory() Store { return &memory{objects: map[string][]byte{}} }

type memory struct {
	mu      sync.RWMutex
	objects map[string][]byte // the bytes never change
}

func (m *memory) load(ctx context.Context, name string) ([]byte, error) {
	if err := disk.CheckCall(ctx, name); err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	data, ok := m.objects[name]
	if !ok {
		return nil, fmt.Errorf("%s: %w", name, ErrNotFound)
	}
	return data, nil
}

func (m *memory) save(ctx context.Context, name string, data []byte, replace bool) error {
	if err := disk.CheckCall(ctx, name); err != nil {
		return err
	}
	data = slices.Clip(bytes.Clone(data))
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.objects[name]; ok && !replace {
		return fmt.Errorf("%s: %w", name, ErrExist)
	}
	m.objects[name] = data
	return nil
}

func (m *memory) Get(ctx context.Context, name string) ([]byte, error) {
	data, err := m.load(ctx, name)
	return bytes.Clone(data), err
}

func (m *memory) Map(ctx context.Context, name string) ([]byte, func() error, error) {
	data, err := m.load(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	return data, func() error { return nil }, nil
}

func (m *memory) ReadAt(ctx context.Context, name string, p []byte, off int64) error {
	if off < 0 {
		return errs.Invalid("read %s at the negative offset %d", name, off)
	}
	data, err := m.load(ctx, name)
	if err == nil && copy(p, data[min(off, int64(len(data))):]) < len(p) {
		return fmt.Errorf("read %s: %w", name, io.ErrUnexpectedEOF)
	}
	return err
}

func (m *memory) Create(ctx context.Context, name string, data []byte) error {
	return m.save(ctx, name, data, false)
}

func (m *memory) Put(ctx context.Context, name string, data []byte) error {
	return m.save(ctx, name, data, true)
}

func (m *memory) Upload(ctx context.Context, name string, write func(io.Writer) error) error {
	var buf bytes.Buffer
	if err := write(&buf); err != nil {
		return err
	}
	return m.save(ctx, name, buf.Bytes(), true)
}

func (m *memory) Delete(ctx context.Context, name string) error {
	if err := disk.CheckCall(ctx, name); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}

func (m *memory) List(ctx context.Context, dir string) ([]Object, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	prefix, err := disk.CheckDir(dir)
	if err != nil {
		return nil, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	var objects []Object
	for name, data := range m.objects {
		if strings.HasPrefix(name, prefix) {
			objects = append(objects, Object{Name: name, Size: int64(len(data))})
		}
	}
	// Sorted, so that a seeded test repeats.
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	return objects, nil
}
