package gate_test

import (
	"testing"
	"testing/synctest"

	"github.com/freshet-db/freshet/internal/base/gate"
)

// The bubble fails the test if a goroutine is left.
func TestPull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const length = 3
		for calls := range length + 3 {
			made := 0
			next, stop := gate.Pull(func(yield func(int, int) bool) {
				for made++; yield(made, -made) && made < length; {
					made++
				}
			})
			for i := 1; i <= calls; i++ {
				if k, v, ok := next(); ok != (i <= length) || ok && (k != i || v != -i) {
					t.Errorf("call %d gave %d, %d, %t", i, k, v, ok)
				}
			}
			stop()
			stop()
			if _, _, ok := next(); ok || made != min(calls, length) {
				t.Errorf("%d calls made %d pairs, and one after stop gave %t", calls, made, ok)
			}
		}
	})
}

func TestPullPassesOnAPanic(t *testing.T) {
	defer func() {
		if p := recover(); p != "lost" {
			t.Errorf("recovered %v", p)
		}
	}()
	next, _ := gate.Pull(func(func(int, int) bool) { panic("lost") })
	next()
}
