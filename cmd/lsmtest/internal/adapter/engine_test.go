package adapter

import (
	"testing"

	"github.com/freshet-db/freshet/cmd/lsmtest/internal/protocol"
	"github.com/freshet-db/freshet/lsmtest"
)

func TestRecallFloorFollowsHello(t *testing.T) {
	exact := []lsmtest.Capability{lsmtest.ExactSearch}
	for want, hello := range map[float64]protocol.Hello{
		0.8:  {},
		0:    {RecallFloor: new(0.0)},
		-1:   {Capabilities: exact},
		0.95: {Capabilities: exact, RecallFloor: new(0.95)},
	} {
		if got := (&engine{hello: hello}).RecallFloor(); got != want {
			t.Errorf("%+v: got %v, want %v", hello, got, want)
		}
	}
}
