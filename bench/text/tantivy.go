package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// A tantivy is the program in the folder of that name, which has the protocol.
type tantivy struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func startTantivy(ctx context.Context, cache string) (*tantivy, error) {
	target := filepath.Join(cache, "target")
	build := exec.CommandContext(ctx, "cargo", "build", "--quiet", "--release", "--locked", "--manifest-path", "text/tantivy/Cargo.toml", "--target-dir", target)
	build.Env, build.Stderr = append(os.Environ(), "RUSTFLAGS=-C target-cpu=native"), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building tantivy, which takes cargo and the folder bench: %w", err)
	}
	cmd := exec.CommandContext(ctx, filepath.Join(target, "release", "tantivy-peer"))
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &tantivy{cmd, in, bufio.NewReader(out)}, cmd.Start()
}

func (t *tantivy) stop() {
	t.in.Close()
	_ = t.cmd.Wait() // a failure has shown in an answer
}

// ask sends a command, and returns the numbers of its answer, of which there are at least some.
func (t *tantivy) ask(least int, command ...string) ([]float64, error) {
	_, err := fmt.Fprintln(t.in, strings.Join(command, "\t"))
	var line string
	if err == nil {
		line, err = t.out.ReadString('\n')
	}
	fields := strings.Fields(line)
	numbers := make([]float64, max(least, len(fields)))
	for i := 0; i < len(fields) && err == nil; i++ {
		numbers[i], err = strconv.ParseFloat(fields[i], 64)
	}
	if err == nil && len(fields) < least {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		err = fmt.Errorf("tantivy: %s: %w", command[0], err)
	}
	return numbers, err
}
