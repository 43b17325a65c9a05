package lsmtest

import (
	"context"
	"io"
)

// A Side settles the keys that both sides of a merge have changed.
type Side string

// The sides of a merge.
const (
	Neither Side = "" // fail with ErrConflict and change nothing
	Source  Side = "source"
	Target  Side = "target"
)

// A Brancher has branches over all its tables. It starts on "main".
//
// With [FullMerge], a merge also brings the tables that the child has created or
// dropped. If both sides have changed a table, and one has dropped or created it or
// they have altered it in different ways, the conflict is on the whole table. A merged
// delete holds off late rows as it did in the child.
type Brancher interface {
	// Fork makes a branch from the current one, and stays where it is.
	Fork(ctx context.Context, name string) error
	// Switch makes a branch the current one.
	Switch(ctx context.Context, name string) error
	// Merge merges a child of the current branch into it, as [Model.Merge] does.
	Merge(ctx context.Context, name string, prefer Side) error
	// DeleteBranch deletes a branch that is not current and has no children.
	DeleteBranch(ctx context.Context, name string) error
}

// A Deposed writer has lost its storage to a rival without being told. A write
// that it still acknowledges must not be lost. Errors from Close are ignored.
type Deposed interface {
	Writer
	io.Closer
}

// A Rival opens a second writer on its storage, goes on as that writer, and
// returns the first one, still open.
type Rival interface {
	Takeover(ctx context.Context) (Deposed, error)
}

// A Contender is a [Rival] that can hold its takeover before the n-th storage
// operation, counting from 1, or at its end if it has fewer. Until the release the
// kit makes one call: a write by the first writer.
type Contender interface {
	Rival
	HoldTakeover(ctx context.Context, n int) (Deposed, Release, error)
}

// A Follower reads beside the writer and may lag. Each of its snapshots shows
// the state after some whole batch, no older than the follower's opening or its
// previous snapshot.
type Follower interface {
	Snapshotter
	// CatchUp waits until the follower sees every acknowledged write.
	CatchUp(ctx context.Context) error
	io.Closer
}

// A Leader opens followers of its current branch.
type Leader interface {
	Follow(ctx context.Context) (Follower, error)
}
