package manifest

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/storage/disk"
)

// A Dir is the folder of one branch. It is never reused, and no user's text is
// part of it or of any name below it.
type Dir string

// Main is the branch that every database has.
const Main Dir = "main"

// Forks is the folder that holds those of all other branches.
const Forks = "branches"

// NewDir returns the folder for a new branch.
func NewDir() Dir { return Dir(Forks + "/" + NewID()[:16]) }

// The endings of data files, pins and annexes.
const (
	ExtGeneration = ".arrow"
	ExtDeletions  = ".deletions"
	ExtIndex      = ".index"
	ExtTail       = ".tail"
	ExtSpool      = ".spool"
	ExtPin        = ".pin"
	ExtAnnex      = ".annex"
	extTwin       = ".twin"
	extManifest   = ".manifest"
)

// Log returns the folder of the log.
func (d Dir) Log() string { return string(d) + "/log" }

// FirstFence returns the name of the first slot of a log on an object store. That
// is the fence of the first writer, which is never changed or collected.
func (d Dir) FirstFence() string { return d.Log() + "/000000000000.slot" }

// Lock returns the name of the writer's lock on a disk.
func (d Dir) Lock() string { return string(d) + "/LOCK" }

// Manifests returns the folder of the chain.
func (d Dir) Manifests() string { return string(d) + "/manifests" }

// Manifest returns the name of a version.
func (d Dir) Manifest(version uint64) string {
	return fmt.Sprintf("%s/%020d%s", d.Manifests(), version, extManifest)
}

// Hint returns the name of the version hint.
func (d Dir) Hint() string { return string(d) + "/latest_version_hint.json" }

// Data returns the name of a file that the writer of an epoch makes. Epoch zero
// is for the first files of a copy.
func (d Dir) Data(epoch, serial uint64, ext string) string {
	return fmt.Sprintf("%s/data/%06d-%08d%s", d, epoch, serial, ext)
}

// Pinned returns a new name for a pin, or its tail, of the version base.
func (d Dir) Pinned(base uint64, ext string) string {
	return fmt.Sprintf("%s/pins/%06d-%d%s", d, base, NewNumber(), ext)
}

// annex returns a new name for an annex that is made for a version.
func (d Dir) annex(version uint64) string {
	return fmt.Sprintf("%s/annexes/%06d-%d%s", d, version, NewNumber(), ExtAnnex)
}

// A Kind is a kind of object in a branch.
type Kind uint8

// The kinds. Unknown objects are left alone.
const (
	Unknown Kind = iota
	KindManifest
	KindData
	KindPinned
	KindAnnex
)

// A Name is what the name of an object tells.
type Name struct {
	Kind Kind
	// Major is the version of a manifest or an annex, a data file's epoch or a pin's base, and
	// Minor a data file's serial.
	Major, Minor uint64
	Temporary    bool // a local write that has not finished
}

// Parse reads the name of an object of the branch.
func (d Dir) Parse(name string) Name {
	final := disk.FinalName(name)
	folder, file := path.Split(final)
	ext := path.Ext(file)
	n := Name{Temporary: final != name}
	major, minor, _ := strings.Cut(strings.TrimSuffix(file, ext), "-")
	switch strings.TrimPrefix(folder, string(d)) + ext {
	case "/manifests/" + extManifest:
		n.Kind, minor = KindManifest, minor+"0"
	case "/data/" + ExtGeneration, "/data/" + ExtDeletions, "/data/" + ExtIndex, "/data/" + ExtTail, "/data/" + ExtSpool:
		n.Kind = KindData
	case "/pins/" + ExtPin, "/pins/" + ExtTail:
		n.Kind = KindPinned
	case "/annexes/" + ExtAnnex, "/annexes/" + extTwin:
		n.Kind = KindAnnex
	}
	var err, minorErr error
	n.Major, err = strconv.ParseUint(major, 10, 64)
	n.Minor, minorErr = strconv.ParseUint(minor, 10, 64)
	if err != nil || minorErr != nil || n.Kind == KindManifest && final != d.Manifest(n.Major) {
		return Name{}
	}
	return n
}
