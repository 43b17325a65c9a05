package delta

import (
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
)

var uriScheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+):/`)

// Resolve turns a path of the log, which is a relative or absolute URI, into a
// name in the store. It refuses one that leads out of the table.
func (t Table) Resolve(uri string) (string, error) {
	name, err := url.PathUnescape(uri)
	if err != nil {
		return "", errs.Corrupt("the Delta log", "path %q: %w", uri, err)
	}
	inside := true
	if strings.HasPrefix(uri, "/") || uriScheme.MatchString(uri) {
		name, inside = strings.CutPrefix(canonical(name), canonical(filepath.ToSlash(t.Location))+"/")
		inside = inside && t.Location != ""
	}
	if name = path.Clean(name); !inside || name == "." || !fs.ValidPath(name) || strings.ContainsAny(name, "\\\x00") {
		return "", errs.Invalid("the Delta log refers to %q, which lies outside the table's folder", uri)
	}
	return name, nil
}

// canonical gives the spellings of an absolute location one form: the scheme, a
// slash, and a clean path that starts with the bucket if there is one.
func canonical(location string) string {
	scheme := "file"
	if m := uriScheme.FindStringSubmatch(location); m != nil {
		scheme, location = strings.ToLower(m[1]), location[len(m[0]):]
	}
	if scheme == "s3a" || scheme == "s3n" {
		scheme = "s3"
	}
	return path.Join(scheme, path.Clean("/"+location))
}
