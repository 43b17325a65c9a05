package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/freshet-db/freshet/internal/types/cell"
)

// console is standard error. It keeps messages and the progress bar off each other's lines.
type console struct {
	mu   sync.Mutex
	out  io.Writer
	bar  *progressbar.ProgressBar
	step string // the label of the bar, or empty for no bar
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear() // the next update draws it again
	}
	return c.out.Write(p)
}

// say prints one line. Whatever names or values it quotes cannot drive the terminal.
func (c *console) say(format string, args ...any) {
	fmt.Fprintln(c, cell.Escape(fmt.Sprintf(format, args...)))
}

// progress shows on a terminal how far the step has got. A negative total is unknown.
func (c *console) progress(read, total int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar == nil {
		if _, ok := terminalWidth(c.out); !ok || c.step == "" || total == 0 {
			return
		}
		c.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(c.out), progressbar.OptionSetDescription(c.step),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionSetWidth(24),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionClearOnFinish())
	}
	_ = c.bar.Set64(read) // a bar that cannot be drawn stops no work
}

// show ends any bar, and names the step that the next one is for. The empty step has none.
func (c *console) show(step string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	c.bar, c.step = nil, step
}

// terminalWidth reports whether a stream is a terminal, and its columns if it tells them.
func terminalWidth(stream any) (width int, ok bool) {
	f, ok := stream.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0, false
	}
	width, _, _ = term.GetSize(int(f.Fd()))
	return width, true
}
