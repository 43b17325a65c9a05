package lake

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// errHasLog stops the files of a Delta table, replaced ones among them, from
// passing for plain Parquet.
var errHasLog = errs.Invalid("open a Delta table by its own folder")

// otherFormats matches the files that mark an Iceberg or a Hudi table, whose
// Parquet files hold replaced rows too.
var otherFormats = regexp.MustCompile(`^(.*)/(?:(metadata/[^/]*\.metadata\.json(?:\.gz)?)|\.hoodie/hoodie\.properties)$`)

// checkPlain refuses an object which shows that its folder is more than Parquet files.
func (t *Table) checkPlain(name string) error {
	if root, _, ok := strings.Cut("/"+name, "/"+delta.LogDir+"/"); ok && !hidden(root) {
		return fmt.Errorf("%q is a Delta table: %w", t.origin.Location+root, errHasLog)
	}
	if !isParquet(name) { // which spares most names the pattern
		if m := otherFormats.FindStringSubmatch("/" + name); m != nil && !hidden(m[1]) {
			format := "a Hudi"
			if m[2] != "" {
				format = "an Iceberg"
			}
			return errs.Invalid("%q is %s table, which Freshet does not read", t.origin.Location+m[1], format)
		}
	}
	return nil
}

// checkNotPartition refuses a local folder such as day=1 within a Delta table.
func (t *Table) checkNotPartition() error {
	local, ok := t.store.(store.Disk)
	if !ok || t.origin.File != "" {
		return nil
	}
	for dir := local.Path(""); strings.Contains(filepath.Base(dir), "="); {
		dir = filepath.Dir(dir)
		if _, err := os.Stat(filepath.Join(dir, delta.LogDir)); err == nil {
			return fmt.Errorf("%q is a Delta table: %w", dir, errHasLog)
		}
	}
	return nil
}
