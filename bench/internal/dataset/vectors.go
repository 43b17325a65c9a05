package dataset

import (
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// Vectors are stored one after another, each with a label: its cluster or class.
type Vectors struct {
	Dim    int
	Values []float32
	Labels []int64
}

// Len returns the number of vectors.
func (v Vectors) Len() int { return len(v.Labels) }

// At returns one vector, in place.
func (v Vectors) At(i int) []float32 { return v.Values[i*v.Dim : (i+1)*v.Dim] }

// Slice returns the vectors [from, to), in place.
func (v Vectors) Slice(from, to int) Vectors {
	return Vectors{v.Dim, v.Values[from*v.Dim : to*v.Dim], v.Labels[from:to]}
}

// Pick returns a copy of the vectors at some places.
func (v Vectors) Pick(places []int64) Vectors {
	picked := Vectors{Dim: v.Dim, Values: make([]float32, 0, len(places)*v.Dim)}
	for _, i := range places {
		picked.Values = append(picked.Values, v.At(int(i))...)
		picked.Labels = append(picked.Labels, v.Labels[i])
	}
	return picked
}

// LabelledClusters is Clustered with the cluster of each vector, which it finds
// by making the same draws again.
func LabelledClusters(n int, seed uint64) Vectors {
	labels := make([]int64, n)
	rng := rand.New(rand.NewPCG(seed, 1))
	for i := range labels {
		labels[i] = int64(rng.IntN(clusters))
		for range latent + Dim {
			rng.NormFloat64()
		}
	}
	return Vectors{Dim, Clustered(n, seed), labels}
}

// FashionMNIST reads the part "train" or "t10k" of that set, in the files of
// Debian's package dataset-fashion-mnist.
func FashionMNIST(dir, part string) (Vectors, error) {
	const pixels, imageHeader, labelHeader = 784, 16, 8
	images, err := gunzip(filepath.Join(dir, part+"-images-idx3-ubyte.gz"))
	if err != nil {
		return Vectors{}, err
	}
	labels, err := gunzip(filepath.Join(dir, part+"-labels-idx1-ubyte.gz"))
	if err != nil {
		return Vectors{}, err
	}
	n := len(labels) - labelHeader
	if n <= 0 || len(images) != imageHeader+n*pixels {
		return Vectors{}, fmt.Errorf("%s: the images of %q do not match its labels", dir, part)
	}
	v := Vectors{pixels, make([]float32, n*pixels), make([]int64, n)}
	for i, pixel := range images[imageHeader:] {
		v.Values[i] = float32(pixel)
	}
	for i, label := range labels[labelHeader:] {
		v.Labels[i] = int64(label)
	}
	return v, nil
}

func gunzip(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	z, err := gzip.NewReader(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return io.ReadAll(z)
}

// FirstKeys returns the keys from 0 to n-1.
func FirstKeys(n int) []int64 {
	keys := make([]int64, n)
	for i := range keys {
		keys[i] = int64(i)
	}
	return keys
}

// ShuffledKeys returns them in an order that the seed chooses.
func ShuffledKeys(n int, seed uint64) []int64 {
	keys := FirstKeys(n)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(n, func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}

// Churn returns the half of n keys that get a new vector, and the tenth that are then deleted.
func Churn(n int) (changed, deleted []int64) {
	return ShuffledKeys(n, 1)[:n/2], ShuffledKeys(n, 2)[:n/10]
}
