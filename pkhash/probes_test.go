package pkhash_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/freshet-db/freshet/pkhash"
)

// Probes go down some sources, each of which has a random share of those that are left.
// Every key must be taken once, with the write that it met, and no other be lost.
func TestProbesEachMeetOneSource(t *testing.T) {
	for seed := range uint64(50) {
		rng, hasher := rand.New(rand.NewPCG(seed, 0)), pkhash.Hasher{Drop: uint8(seed % 2 * 29)}
		var keys pkhash.Keys
		for _, n := range rng.Perm(1 + rng.IntN(1500)) {
			key := fmt.Append(nil, n)
			keys.Add(key, hasher.Sum(key))
		}
		probes, left := pkhash.NewProbes(&keys, 0), map[string]bool{}
		for i := seed % 3; int(i) < keys.Len(); i += 1 + seed%3 {
			probes.Add(int(i))
			left[string(keys.Key(int(i)))] = true
		}
		for source := range 5 {
			sorted := source >= 2 // memtables come first, and do not ask for it
			var least, greatest []byte
			if sorted {
				least, greatest = probes.Sort()
			}
			met := map[string]pkhash.Ref{}
			for j := range probes.Len() {
				key := probes.Key(j)
				if !left[string(key)] || probes.Hash(j) != hasher.Sum(key) {
					t.Fatalf("seed %d: %q is taken already, or has the wrong hash", seed, key)
				}
				if sorted && (j > 0 && probes.Hash(j) < probes.Hash(j-1) || bytes.Compare(key, least) < 0 || bytes.Compare(key, greatest) > 0) {
					t.Fatalf("seed %d: %q is out of order, or not from %q to %q", seed, key, least, greatest)
				}
				for again := range rng.IntN(3) { // a damaged index may have a key twice
					probes.Found(j, pkhash.RowRef(j+again))
					met[string(key)] = pkhash.RowRef(j)
				}
			}
			err := probes.Take(func(i int, ref pkhash.Ref) error {
				key := string(keys.Key(i))
				if want, ok := met[key]; !ok || ref != want {
					return fmt.Errorf("%q is taken with %d, want %d, %t", key, ref, want, ok)
				}
				delete(met, key)
				delete(left, key)
				return nil
			})
			if err != nil || len(met) > 0 || probes.Len() != len(left) {
				t.Fatalf("seed %d: %v; %d are not taken, and %d are left of %d", seed, err, len(met), probes.Len(), len(left))
			}
		}
	}
}

func TestBetweenKeepsEveryKeyWithinItsBounds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		prefix := bytes.Repeat([]byte{1}, r.IntN(12))
		random := func(prefix []byte) []byte {
			key := slices.Clone(prefix)
			for range r.IntN(4) {
				key = append(key, byte(r.IntN(3)))
			}
			return key
		}
		var keys pkhash.Keys
		probes := pkhash.NewProbes(&keys, 0)
		for i := range 20 {
			keys.Add(append(random(prefix), 1), r.Uint32())
			probes.Add(i)
		}
		for probes.Len() > 0 {
			least, greatest := random(prefix[:r.IntN(len(prefix)+1)]), random(prefix)
			if len(greatest) > 0 && bytes.Compare(least, greatest) > 0 {
				least, greatest = greatest, least
			}
			some, origins := probes.Between(least, greatest)
			for j := range probes.Len() {
				key, at := probes.Key(j), slices.Index(origins, uint32(j))
				within := bytes.Compare(least, key) <= 0 && (len(greatest) == 0 || bytes.Compare(key, greatest) <= 0)
				padded := bytes.Equal(key, bytes.TrimRight(least, "\x00")) // which a head cannot tell from the bound
				if within != (at >= 0) && !padded || within && (at < 0 || !bytes.Equal(some.Key(at), key)) {
					t.Fatalf("%v between %v and %v is at %d", key, least, greatest, at)
				}
			}
			probes.Found(r.IntN(probes.Len()), 0)
			if err := probes.Take(func(int, pkhash.Ref) error { return nil }); err != nil {
				t.Fatal(err)
			}
		}
	}
}
