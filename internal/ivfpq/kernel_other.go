//go:build !amd64 || purego

package ivfpq

var (
	squaredDistances = squaredDistancesGo
	negatedDots      = negatedDotsGo
	least            = leastGo
	quantize         = quantizeGo
	lookUp           = lookUpGo
)
