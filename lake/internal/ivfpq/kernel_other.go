//go:build !amd64 || purego

package ivfpq

var (
	quantize = quantizeGo
	lookUp   = lookUpGo
)
