// Package writelog is what a memtable's view tells the flush and the engine of its
// writes, and does not tell other modules.
package writelog

import (
	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/format/genfile"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/pkhash"
)

// A Log is the writes of a view in order, for a flush or for resolving them
// against older sources. Its reader must not change it.
type Log struct {
	Def     *schema.Table
	Hasher  pkhash.Hasher
	Sizes   *sizes.Table
	Keys    pkhash.Keys   // of each write, and perhaps of later ones
	Refs    []genfile.Ref // of each write
	Earlier []int32       // for each write, the one before it of the same key, or -1
	// Deleted returns the delete that a ref names. Its ID counts from zero.
	Deleted func(genfile.Ref) genfile.Delete
}

// A Holder has no exported member, so a public type can embed it and give its
// Log to [Of] alone.
type Holder struct{ log Log }

// Hold returns a Holder of a log.
func Hold(log Log) Holder { return Holder{log} }

func (h *Holder) held() *Log { return &h.log }

// Of returns the log of a value that embeds a Holder.
func Of(view interface{ held() *Log }) *Log { return view.held() }
