package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/cmd/freshet/internal/fileio"
)

// addCompletion adds cobra's completion command, and completes the TABLE of every command that has one.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	eachCommand(root, func(cmd *cobra.Command) {
		switch {
		case cmd.Name() == "completion":
			parent(cmd).Example = "  source <(freshet completion bash)"
		case cmd.HasParent() && cmd.Parent().Name() == "completion":
			cmd.Example = "  freshet completion " + cmd.Name() + " > freshet." + cmd.Name()
		case strings.Contains(cmd.Use, " DB TABLE"):
			cmd.ValidArgsFunction = completeTable
		}
	})
}

func completeTable(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) != 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	a := &app{stderr: &console{out: cmd.ErrOrStderr()}, branch: cmd.Flag("branch").Value.String()}
	_ = a.reading(context.Background(), args[0], func(db *freshet.DB) error { // a failure offers nothing
		names = slices.DeleteFunc(db.Tables(), func(name string) bool { return fileio.Escape(name) != name })
		return nil
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
