package scan

import (
	"cmp"
	"context"
	"runtime"

	"github.com/freshet-db/freshet/internal/base/sizes"
	"github.com/freshet-db/freshet/internal/index/ordindex"
	"github.com/freshet-db/freshet/internal/storage/budget"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A guest is a source whose queries share a budget. Table tells its table from others.
type guest interface {
	Host() (table string, b *budget.Budget)
}

// A hosted source has the indexes of a database, which may be of paths, and can be walked.
type hosted interface {
	// HasOrderedIndex reports whether a value has one. That of a list is of its elements.
	HasOrderedIndex(v *derive.Value) bool
	// OrderedIndex returns it, and how many positions it covers, which is zero if it is of no use.
	OrderedIndex(ctx context.Context, v *derive.Value) (x ordindex.Index, covered int, err error)
}

// hostOf gives a query of other sources a budget of its own.
func hostOf(sources []Source) (table string, b *budget.Budget) {
	const loneBudget = 1 << 30
	if len(sources) > 0 {
		if h, ok := sources[0].(guest); ok {
			return h.Host()
		}
	}
	return "", budget.New(loneBudget)
}

// workersFor returns how many goroutines are worth waking for steps of some cost in all.
func workersFor(cost, most int, t *sizes.Table) int {
	return min(cmp.Or(most, runtime.GOMAXPROCS(0)), cost/t.FirstSpan+1)
}
