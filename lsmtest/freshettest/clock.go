package freshettest

import (
	"sync/atomic"
	"time"

	"github.com/freshet-db/freshet/internal/engine"
	"github.com/freshet-db/freshet/lsmtest"
)

// clockStep is how far a clock moves each time that it is read. Deletes are stamped
// in milliseconds, so some neighbours share a stamp and others do not.
const clockStep = 300 * time.Microsecond

// A clock is the time of every process that uses one storage. It owes nothing to
// the machine's, so what has expired is the same each time that a script is played.
type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time {
	return lsmtest.ClockStart().Add(time.Duration(c.elapsed.Add(int64(clockStep))))
}

func (c *clock) advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// configure is the [freshet.Option] that makes a handle read this clock.
func (c *clock) configure(cfg *engine.Config) { cfg.Now = c.now }
