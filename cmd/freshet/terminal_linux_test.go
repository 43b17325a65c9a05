package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal runs a command with both of its outputs on a terminal, and returns what it shows.
func onTerminal(t *testing.T, args ...string) string {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no terminals here:", err)
	}
	defer screen.Close()
	if err := unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		t.Fatal(err)
	}
	n, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no terminals here:", err)
	}
	shown := make(chan []byte)
	go func() {
		text, _ := io.ReadAll(screen) // it ends with EIO when the terminal is closed
		shown <- text
	}()
	status := run(t.Context(), args, strings.NewReader(""), terminal, terminal)
	terminal.Close()
	text := string(<-shown)
	if status != 0 {
		t.Fatalf("%v: status %d: %q", args, status, text)
	}
	return text
}

func TestTerminal(t *testing.T) {
	dir := t.TempDir()
	db, file := filepath.Join(dir, "db"), filepath.Join(dir, "rows.jsonl")
	rows := strings.Repeat(`{"id": 1, "note": "\u001b[2Jgone"}`+"\n", 50_000)
	if err := os.WriteFile(file, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	ingest := []string{"ingest", db, "notes", file, "--key", "id"}
	if shown := onTerminal(t, ingest...); !strings.Contains(shown, "% |") {
		t.Errorf("no progress bar on a terminal: %q", shown)
	}
	var piped bytes.Buffer
	if status := run(t.Context(), ingest, strings.NewReader(""), &piped, &piped); status != 0 || strings.Contains(piped.String(), "\r") {
		t.Errorf("into a pipe: status %d: %q", status, piped.String())
	}
	shown := onTerminal(t, "scan", db, "notes")
	if strings.ContainsAny(shown, "{\x1b") || !strings.Contains(shown, "[2Jgone") {
		t.Errorf("want a table with the escape made harmless, got %q", shown)
	}
}
