package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/types/cell"
)

// rulesInfo is what info says of the values that a table's rows must have, get, and expire by.
type rulesInfo struct {
	NotNull  []string                   `json:"not_null,omitempty"` // besides the key and the ordering column
	Defaults map[string]json.RawMessage `json:"defaults,omitempty"`
	Expiry   expiryInfo                 `json:"expiry,omitzero"`
}

type expiryInfo struct {
	Column string `json:"column"`
	After  string `json:"after"`
}

func describeRules(spec freshet.TableSpec) (rulesInfo, error) {
	r := rulesInfo{Defaults: map[string]json.RawMessage{}}
	for _, f := range spec.Schema.Fields() {
		if !f.Nullable && f.Name != spec.OrderBy && !slices.Contains(spec.Key, f.Name) {
			r.NotNull = append(r.NotNull, f.Name)
		}
	}
	if e := spec.Expiry; e.Column != "" {
		r.Expiry = expiryInfo{e.Column, e.After.String()}
	}
	defaults, err := defaultsOf(spec)
	for name, value := range defaults {
		r.Defaults[name] = cell.NewFormatter(fieldOf(spec.Schema, name), value).JSON()(nil, 0)
	}
	return r, err
}

func (r rulesInfo) print(line func(label, format string, args ...any)) {
	if len(r.NotNull) > 0 {
		line("not null", "%s", strings.Join(r.NotNull, ", "))
	}
	label := "defaults"
	for _, name := range slices.Sorted(maps.Keys(r.Defaults)) {
		line(label, "%s = %s", name, r.Defaults[name])
		label = ""
	}
	if r.Expiry.Column != "" {
		line("expiry", "%s after %s", r.Expiry.After, r.Expiry.Column)
	}
}
