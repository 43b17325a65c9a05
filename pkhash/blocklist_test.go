package pkhash

import (
	"testing"

	"github.com/freshet-db/freshet/internal/base/sizes"
)

func TestFindWalksFewStepsHoweverOftenAKeyIsWritten(t *testing.T) {
	// The keys take turns, and share a hash.
	const keys, writes = 3, 30_000
	var batch Keys
	for write := range writes / 10 {
		batch.Add([]byte{byte(write % keys)}, 0)
	}
	var list BlockList
	for range 10 {
		list.Add(&batch)
	}
	for n := range writes + 1 {
		for id := range keys {
			key, want := []byte{byte(id)}, n-1
			for want >= 0 && want%keys != id {
				want--
			}
			if got, ok := list.Find(key, 0, n); got != want || ok != (want >= 0) {
				t.Fatalf("key %d among %d writes is %d, %t; want %d", id, n, got, ok, want)
			}
			if steps := (list.approach(key, 0, n) - want) / keys; steps > int(sizes.Default().ChainWalk)+1 {
				t.Fatalf("key %d among %d writes takes %d steps", id, n, steps)
			}
		}
	}
}
