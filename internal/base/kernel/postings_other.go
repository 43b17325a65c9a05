//go:build purego || !amd64

package kernel

func unpackRows(*[PostingRows]uint32, []byte, *byte, uint32, uint32) bool { return false }

func sumPlanes(*[PostingRows]uint32, []byte) bool { return false }
