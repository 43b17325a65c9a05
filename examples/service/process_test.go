package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for the service's.
func TestMain(m *testing.M) {
	if os.Getenv("FRESHET_RUN_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

// A process is a running service, which the tests follow by its log.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr *bufio.Scanner
	log    strings.Builder
	url    string
	offset int // the last that it has reported as applied
}

var (
	servingLine = regexp.MustCompile(`msg=serving url=(http://[^/]+)`)
	appliedLine = regexp.MustCompile(`msg=applied offset=(\d+)`)
)

func start(t *testing.T, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute) // turns a hang into a failure
	p := &process{t: t, cmd: exec.CommandContext(ctx, os.Args[0], append(args, "-port=0")...)}
	p.cmd.Env = append(os.Environ(), "FRESHET_RUN_SERVICE=1")
	stderr, err := p.cmd.StderrPipe()
	check(t, err)
	p.stderr = bufio.NewScanner(stderr)
	check(t, p.cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // most tests have waited already
	})
	return p
}

func (p *process) readLine() bool {
	if !p.stderr.Scan() {
		return false
	}
	line := p.stderr.Text()
	p.log.WriteString(line + "\n")
	if m := servingLine.FindStringSubmatch(line); m != nil {
		p.url = m[1]
	}
	if m := appliedLine.FindStringSubmatch(line); m != nil {
		p.offset, _ = strconv.Atoi(m[1])
	}
	return true
}

// reach returns once the service is up and has applied an offset.
func (p *process) reach(offset int) {
	p.t.Helper()
	for p.url == "" || p.offset < offset {
		if !p.readLine() {
			p.t.Fatalf("the service ended before offset %d:\n%s", offset, &p.log)
		}
	}
}

// wait reads the rest of the log, and returns how the service ended.
func (p *process) wait() error {
	for p.readLine() {
	}
	return p.cmd.Wait()
}

// kill sends SIGKILL.
func (p *process) kill() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Kill())
	if err := p.wait(); err == nil || strings.Contains(p.log.String(), "level=ERROR") || strings.Contains(p.log.String(), "DATA RACE") {
		p.t.Fatalf("the service ended with %v:\n%s", err, &p.log)
	}
}

func (p *process) get(path string) (status int, body string) {
	p.t.Helper()
	resp, err := http.Get(p.url + path)
	check(p.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(p.t, err)
	return resp.StatusCode, string(data)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
