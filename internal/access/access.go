// Package access lets the packages above the root reach what it hides.
package access

import (
	"context"

	"github.com/freshet-db/freshet/internal/snapshot"
)

// View returns a *freshet.Table as of its snapshot, or else with every write that
// was acknowledged before the call, and the state that the caller releases
// afterwards. The root package sets it.
var View func(ctx context.Context, table any) (snapshot.View, *snapshot.State, error)
