package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/freshet-db/freshet/store"
)

func TestHeartbeatOutlastsTheSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const silence = 30 * time.Second
		st := store.NewMemory()
		stop := (&heartbeat{store: st, silence: silence}).start(t.Context())
		watcher := &heartbeat{store: st, silence: silence}
		deadWithin := func(limit time.Duration) (dead bool) {
			for end := time.Now().Add(limit); !dead && time.Now().Before(end); time.Sleep(time.Second) {
				var err error
				if _, dead, err = watcher.listen(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			return dead
		}
		if deadWithin(time.Hour) {
			t.Error("a load that beats was taken for dead")
		}
		stop()
		if deadWithin(silence) || !deadWithin(2*time.Second) {
			t.Error("death did not come after the silence")
		}
	})
}
