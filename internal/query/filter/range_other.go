//go:build !amd64 || purego

package filter

var (
	rangeUint32  = rangeIntegers[uint32]
	rangeUint64  = rangeIntegers[uint64]
	rangeFloat32 = rangeFloats[float32]
	rangeFloat64 = rangeFloats[float64]
)
