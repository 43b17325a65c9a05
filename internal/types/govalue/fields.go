package govalue

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"weak"

	"github.com/apache/arrow-go/v18/arrow"
)

// A member is a field of a Go struct, or of a struct embedded in it.
type member struct {
	name    string // in Go
	tag     string // the column that its tag names, if any
	dim     int    // the tag's dim option, if any
	typ     reflect.Type
	index   []int
	pointer []int // the outermost embedded pointer on the way, if any
}

// membersOf lists the fields that take part in binding. As in Go, an outer
// field hides an embedded one of the same name.
func membersOf(t reflect.Type) ([]member, error) {
	all, err := collect(t, member{}, nil)
	if err != nil {
		return nil, err
	}
	depth := map[string]int{}
	for _, m := range all {
		if d, ok := depth[m.key()]; !ok || len(m.index) < d {
			depth[m.key()] = len(m.index)
		}
	}
	return slices.DeleteFunc(all, func(m member) bool { return len(m.index) > depth[m.key()] }), nil
}

func (m member) key() string { return cmp.Or(m.tag, m.name) }

func collect(t reflect.Type, parent member, within []reflect.Type) ([]member, error) {
	if slices.Contains(within, t) {
		return nil, fmt.Errorf("%s embeds itself", t)
	}
	var out []member
	for f := range t.Fields() {
		tag := f.Tag.Get("freshet")
		if tag == "-" {
			continue
		}
		m := member{name: f.Name, typ: f.Type, index: slices.Concat(parent.index, f.Index), pointer: parent.pointer}
		if err := m.parseTag(tag); err != nil {
			return nil, fmt.Errorf("field %s of %s: %w", f.Name, t, err)
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if !f.Anonymous || m.tag != "" || inner.Kind() != reflect.Struct || isTime(inner) {
			if f.IsExported() {
				out = append(out, m)
			} else if tag != "" {
				return nil, fmt.Errorf("field %s of %s has a tag, but is not exported", f.Name, t)
			}
			continue
		}
		if inner != f.Type && !f.IsExported() {
			return nil, fmt.Errorf("%s embeds a pointer to the unexported %s, which cannot be set", t, inner)
		}
		if inner != f.Type && m.pointer == nil {
			m.pointer = m.index
		}
		embedded, err := collect(inner, m, append(within, t))
		if err != nil {
			return nil, err
		}
		out = append(out, embedded...)
	}
	return out, nil
}

func (m *member) parseTag(tag string) error {
	parts := strings.Split(tag, ",")
	m.tag = parts[0]
	for _, option := range parts[1:] {
		text, isDim := strings.CutPrefix(option, "dim=")
		dim, err := strconv.ParseInt(text, 10, 32)
		if !isDim || err != nil || dim <= 0 {
			return fmt.Errorf("bad tag option %q; the only one is dim=N, with N above zero", option)
		}
		m.dim = int(dim)
	}
	return nil
}

// get returns the zero Value if an embedded pointer on the way is nil.
func (m *member) get(v reflect.Value) reflect.Value {
	field, _ := v.FieldByIndexErr(m.index)
	return field
}

// A link ties a member to a column, or to a field of a struct column.
type link struct {
	member
	field    arrow.Field
	position int
}

// set allocates embedded pointers on the way, but not for a NULL.
func (l *link) set(v reflect.Value, value any) error {
	for _, i := range l.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				if value == nil {
					return nil
				}
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return assign(v, &l.field, value)
}

func clearEmbedded(v reflect.Value, links []link) {
	for i := range links {
		if links[i].pointer != nil {
			v.FieldByIndex(links[i].pointer).SetZero()
		}
	}
}

// match links every member of t to one of the fields.
func match(t reflect.Type, fields []arrow.Field) ([]link, error) {
	members, err := membersOf(t)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 && len(fields) > 0 {
		return nil, fmt.Errorf("%s has no exported fields", t)
	}
	links := make([]link, len(members))
	taken := map[int]string{}
	for i, m := range members {
		position, err := m.find(fields)
		if err != nil {
			return nil, fmt.Errorf("field %s of %s %w", m.name, t, err)
		}
		if other, ok := taken[position]; ok {
			return nil, fmt.Errorf("fields %s and %s of %s both bind to %q", other, m.name, t, fields[position].Name)
		}
		taken[position] = m.name
		links[i] = link{m, fields[position], position}
	}
	return links, nil
}

func (m *member) find(fields []arrow.Field) (int, error) {
	var loose []int
	for i, f := range fields {
		if f.Name == m.key() {
			return i, nil
		}
		if m.tag == "" && fold(f.Name) == fold(m.name) {
			loose = append(loose, i)
		}
	}
	switch {
	case len(loose) == 1:
		return loose[0], nil
	case len(loose) > 1:
		return 0, fmt.Errorf("matches both %q and %q; choose with a freshet tag", fields[loose[0]].Name, fields[loose[1]].Name)
	case len(fields) == 0:
		return 0, errors.New("matches no column")
	}
	nearest := slices.MinFunc(fields, func(a, b arrow.Field) int {
		return distance(fold(a.Name), fold(m.key())) - distance(fold(b.Name), fold(m.key()))
	})
	return 0, fmt.Errorf("matches no column; the nearest is %q (tag it `freshet:%[1]q`, or `freshet:\"-\"` to skip it)", nearest.Name)
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// distance is the Levenshtein distance, in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// A cache holds a value for each pair of a Go type and a *K, for as long as
// the K lives. The value must not point to the K.
type cache[K, V any] struct{ entries sync.Map }

type cacheKey[K any] struct {
	t reflect.Type
	k weak.Pointer[K]
}

func (c *cache[K, V]) get(t reflect.Type, k *K, compute func() (V, error)) (V, error) {
	key := cacheKey[K]{t, weak.Make(k)}
	if v, ok := c.entries.Load(key); ok {
		return v.(V), nil
	}
	v, err := compute()
	if err == nil {
		c.entries.Store(key, v)
		runtime.AddCleanup(k, c.entries.Delete, any(key))
	}
	return v, err
}

var structLinks cache[arrow.StructType, []link]

func linksOf(t reflect.Type, dt *arrow.StructType) ([]link, error) {
	return structLinks.get(t, dt, func() ([]link, error) { return match(t, dt.Fields()) })
}
