// Package definition has what the sources of one table must agree on: its columns and
// key, how keys are hashed, and the thresholds of its handle.
//
// Package scan publishes the type. So its methods are promises to users, and whatever
// is not a promise is a function here.
package definition

import (
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// A Definition is immutable.
type Definition struct {
	table  *schema.Table
	hasher pkhash.Hasher
	sizes  *sizes.Table
	stored *sync.Map // see Intern: a version to a *schema.Table
}

// New returns the Definition of a table.
func New(table *schema.Table, hasher pkhash.Hasher, t *sizes.Table) *Definition {
	return &Definition{table, hasher, t, new(sync.Map)}
}

// Schema returns the columns.
func (d *Definition) Schema() *arrow.Schema { return d.table.Arrow() }

// Key returns the numbers of the key's columns, in the key's order. The caller must not
// change them.
func (d *Definition) Key() []int { return d.table.Key }

// Hasher returns the hasher of the keys.
func (d *Definition) Hasher() pkhash.Hasher { return d.hasher }

// Sealed is embedded by scan.Layer and by the two kinds of source, which alone implement it.
type Sealed interface{ sealed() }

// Table returns all that is stored of the table's definition.
func Table(d *Definition) *schema.Table { return d.table }

// Sizes returns the thresholds.
func Sizes(d *Definition) *sizes.Table { return d.sizes }

// Intern returns a table equal to one that a generation under d was written with. Each file
// has a copy of that, and a wide table's is too large to keep one for each.
func Intern(d *Definition, written *schema.Table) *schema.Table {
	if written.Equal(d.table) {
		return d.table
	}
	if first, _ := d.stored.LoadOrStore(written.Version, written); written.Equal(first.(*schema.Table)) {
		return first.(*schema.Table)
	}
	return written
}
