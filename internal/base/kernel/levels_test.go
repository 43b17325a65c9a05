//go:build !purego && (amd64 || arm64)

package kernel

import "testing"

// The kernels that a newer processor has a better form of must be right too.
func TestOlderProcessors(t *testing.T) {
	defer func(was bool) { wide = was }(wide)
	wide = false
	t.Run("Estimate", TestEstimate)
	t.Run("Panel", TestPanel)
}
