package freshet_test

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/freshet-db/freshet"

// layers places each folder of the module, from the top down, as the table in
// docs/architecture.md does. A package imports only from the layers below its own.
// A folder that is not listed goes with its parent, and those two may import each other.
var layers = []string{
	// Helpers for tests come first, so nothing can link them but the kit's adapter.
	"lsmtest/freshettest",
	"internal/testing",
	"cmd/freshet",
	"lake shard metrics server",
	"internal/alter",
	".",
	"internal/engine",
	"internal/catalog",
	"internal/snapshot",
	"flush",
	"memtable generation",
	"vecsearch",
	"scan",
	"internal/index internal/query",
	"internal/format",
	"wal",
	"internal/storage/blob internal/storage/probe store/s3store store/storetest",
	"pkhash store",
	"internal/storage",
	"internal/types",
	"internal/base",
	// The test kit and its command are last, so they import nothing of the engine.
	"cmd/lsmtest",
	"lsmtest",
}

// placeOf returns the listed folder that a package goes with, and its layer or -1.
func placeOf(pkg string) (folder string, layer int) {
	for folder = path.Join(".", strings.TrimPrefix(pkg, modulePath)); ; folder = path.Dir(folder) {
		layer = slices.IndexFunc(layers, func(l string) bool { return slices.Contains(strings.Fields(l), folder) })
		if layer >= 0 || !strings.Contains(folder, "/") {
			return folder, layer
		}
	}
}

// goList returns the fields of each line that go list prints. It turns cgo on,
// or files that need it would go unseen.
func goList(t *testing.T, format string, args ...string) (lines [][]string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", format}, args...)...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=1"), &stderr
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		folder, layer := placeOf(line[0])
		if layer < 0 {
			t.Errorf("%s is in no layer: add it to layers in layout_test.go, above all that it imports", line[0])
			continue
		}
		for _, imported := range line[1:] {
			if !strings.HasPrefix(imported+"/", modulePath+"/") {
				continue
			}
			if other, otherLayer := placeOf(imported); other != folder && otherLayer >= 0 && otherLayer <= layer {
				t.Errorf("%s imports %s, which is not in a layer below it", line[0], imported)
			}
		}
	}
}

func TestRootLinksNothingHeavy(t *testing.T) {
	for _, line := range goList(t, `{{if not .Standard}}{{.ImportPath}} {{join .CgoFiles " "}}{{end}}`, "-deps", ".") {
		if len(line) > 1 {
			t.Errorf("the root package links %s, which uses cgo", line[0])
		}
		for _, heavy := range []string{"parquet", "grpc", "/aws/"} {
			if len(line) > 0 && strings.Contains(line[0], heavy) {
				t.Errorf("the root package links %s", line[0])
			}
		}
	}
}
