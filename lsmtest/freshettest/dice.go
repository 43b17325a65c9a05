package freshettest

import (
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"
)

// Freshet has several ways to say most things, and the kit has one. Dice choose
// among them. They follow from the script's seed and from what is said, never from
// the calls before, so a step is spelt alike while the script around it shrinks.
//
// Without a seed they choose the plainest way. Such a script is aimed at one fault, which
// another spelling might step around.
type dice struct {
	*rand.Rand
	plain bool
}

func diceFor(seed uint64, subject string) dice {
	return dice{rand.New(rand.NewPCG(seed, xxhash.Sum64String(subject))), seed == 0}
}

func (d dice) oneIn(n int) bool { return !d.plain && d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T {
	if d.plain {
		return choices[0]
	}
	return choices[d.IntN(len(choices))]
}
