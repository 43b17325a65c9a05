package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestTheManualHasEveryCommand(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	eachCommand((&app{stderr: &console{}}).root(), func(cmd *cobra.Command) {
		if path := cmd.CommandPath(); !strings.Contains(string(manual), path) && !strings.HasPrefix(path, "freshet completion ") {
			t.Errorf("docs/cli.md lacks %s", path)
		}
	})
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip(err)
	}
	manual, err := os.ReadFile("../../docs/cli.md")
	dir := t.TempDir()
	if err == nil {
		err = os.CopyFS(filepath.Join(dir, "examples", "data"), os.DirFS("../../examples/data"))
	}
	blocks := regexp.MustCompile("(?s)```sh\r?\n(.*?)```").FindAllSubmatch(manual, -1)
	if err != nil || len(blocks) == 0 {
		t.Fatalf("found %d examples: %v", len(blocks), err)
	}
	for _, block := range blocks {
		sh := exec.CommandContext(t.Context(), "sh", "-exc", string(block[1]))
		sh.Dir = dir
		if output, err := sh.CombinedOutput(); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
	}
}
