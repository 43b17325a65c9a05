//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
)

// TestMain lets the test binary stand in for the mirror's.
func TestMain(m *testing.M) {
	if os.Getenv("FRESHET_RUN_MIRROR") != "" {
		main()
		return
	}
	m.Run()
}

// A process is a running server or mirror, which the tests follow by its log.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr *bufio.Scanner
	log    strings.Builder
}

// spawn starts a program, which gets a signal to stop when the test ends, hangs or dies.
func spawn(t *testing.T, user *syscall.Credential, stop syscall.Signal, program string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	p := &process{t: t, cmd: exec.CommandContext(ctx, program, args...)}
	p.cmd.Dir, p.cmd.Env = "/", []string{"FRESHET_RUN_MIRROR=1"}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user, Pdeathsig: stop}
	p.cmd.Cancel = func() error { return p.cmd.Process.Signal(stop) }
	stderr, err := p.cmd.StderrPipe()
	check(t, err)
	p.stderr = bufio.NewScanner(stderr)
	check(t, p.cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // most have been waited for
	})
	return p
}

func (p *process) readLine() bool {
	ok := p.stderr.Scan()
	fmt.Fprintln(&p.log, p.stderr.Text())
	return ok
}

// await returns the next line that has some text.
func (p *process) await(text string) string {
	p.t.Helper()
	for p.readLine() {
		if strings.Contains(p.stderr.Text(), text) {
			return p.stderr.Text()
		}
	}
	p.t.Fatalf("the process ended without %q:\n%s", text, &p.log)
	return ""
}

// reach returns once a mirror has stored an offset.
func (p *process) reach(want pglogrepl.LSN) {
	p.t.Helper()
	for have := pglogrepl.LSN(0); have < want; {
		_, text, _ := strings.Cut(p.await(" lsn="), " lsn=")
		check(p.t, have.Scan(text))
	}
}

// wait reads the rest of the log, and returns how the process ended.
func (p *process) wait() error {
	for p.readLine() {
	}
	return p.cmd.Wait()
}

// kill sends SIGKILL to a mirror that has met no error.
func (p *process) kill() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Kill())
	if err := p.wait(); p.cmd.ProcessState.Exited() || strings.Contains(p.log.String(), "ERROR") || strings.Contains(p.log.String(), "DATA RACE") {
		p.t.Fatalf("the mirror ended with %v:\n%s", err, &p.log)
	}
}

// startServer starts Debian's PostgreSQL on loopback, and returns a URL that lacks only the database.
// Only a client that sets synchronous_commit waits for the standbys.
func startServer(t *testing.T, standbys string) string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 && os.Getenv("FRESHET_NEED_POSTGRES") == "" {
		t.Skip("PostgreSQL is not installed; .ci/postgres installs it")
	} else if len(found) == 0 {
		t.Fatal("PostgreSQL is not installed")
	}
	bin := filepath.Dir(found[len(found)-1])

	dir, err := os.MkdirTemp("", "freshet-postgres") // another user cannot enter t.TempDir
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	var user *syscall.Credential
	if os.Getuid() == 0 { // as whom it will not run
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(t, os.Chown(dir, nobody, nobody))
	}
	check(t, os.WriteFile(dir+"/password", []byte("dummy"), 0o644))
	initdb := spawn(t, user, syscall.SIGTERM, bin+"/initdb", "--pgdata", dir+"/data", "--username=test", "--pwfile", dir+"/password",
		"--auth=scram-sha-256", "--locale=C", "--encoding=UTF8", "--no-sync")
	if err := initdb.wait(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, &initdb.log)
	}

	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
	check(t, free.Close())
	server := spawn(t, user, syscall.SIGQUIT, bin+"/postgres", "-D", dir+"/data", "-h", "127.0.0.1", "-p", port, "-k", "",
		"--wal_level=logical", "--fsync=off", "--max_replication_slots=32", "--TimeZone=Asia/Kolkata", "--DateStyle=German",
		"--synchronous_standby_names="+standbys, "--synchronous_commit=local")
	server.await("ready to accept connections")
	go func() {
		for server.stderr.Scan() { // or it would wait to log
		}
	}()
	return "postgres://test:dummy@127.0.0.1:" + port + "/"
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
