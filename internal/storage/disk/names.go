package disk

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
)

const tempMark = ".tmp-"

// CheckName refuses what is not a clean, relative, slash-separated path. Every
// store applies it, so that a database can move between them.
func CheckName(name string) error {
	if name == "." || !fs.ValidPath(name) || strings.ContainsAny(name, "\\\x00") || !filepath.IsLocal(name) {
		return errs.Invalid("object name %q is not a clean path inside the store", name)
	}
	return nil
}

// CheckDir is CheckName for a folder, which may be empty or end in a slash. It
// returns the prefix of the names below it.
func CheckDir(dir string) (prefix string, err error) {
	if dir == "" {
		return "", nil
	}
	dir = strings.TrimSuffix(dir, "/")
	return dir + "/", CheckName(dir)
}

// FinalName returns the name that a temporary file was to get, and any other
// name unchanged.
func FinalName(name string) string {
	if i := strings.LastIndex(name, tempMark); i > 0 && !strings.Contains(name[i:], "/") {
		return name[:i]
	}
	return name
}

func tempName(final string) string { return fmt.Sprintf("%s%s%016x", final, tempMark, rand.Uint64()) }
