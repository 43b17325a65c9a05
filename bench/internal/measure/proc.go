package measure

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// field returns what follows "name:" in a file under /proc.
func field(file, name string) (string, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, ok := strings.Cut(line, ":"); ok && strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", file, name)
}

func parseBytes(text string) (int64, error) {
	digits, kilo := strings.CutSuffix(strings.TrimSpace(text), " kB")
	n, err := strconv.ParseInt(digits, 10, 64)
	if kilo {
		n <<= 10
	}
	return n, err
}

// Counter returns a number of bytes from a file of /proc/self, such as
// "RssAnon" of "status" or "wchar" of "io".
func Counter(file, name string) (int64, error) {
	text, err := field("/proc/self/"+file, name)
	if err != nil {
		return 0, err
	}
	return parseBytes(text)
}

// WatchMemory samples the process's anonymous memory, until peak is called.
func WatchMemory() (peak func() float64) {
	var most int64
	var sampler sync.WaitGroup
	stop := make(chan struct{})
	sampler.Go(func() {
		for tick := time.Tick(5 * time.Millisecond); ; {
			now, err := Counter("status", "RssAnon")
			if err != nil {
				panic(err) // Linux has had the counter since 4.5
			}
			most = max(most, now)
			select {
			case <-stop:
				return
			case <-tick:
			}
		}
	})
	return func() float64 {
		close(stop)
		sampler.Wait()
		return float64(most)
	}
}

// cpuTicks returns text that changes whenever the process has run for 10 ms.
func cpuTicks() string {
	stat, err := os.ReadFile("/proc/self/stat")
	if err != nil {
		return "unknown"
	}
	const utime = 11 // among the fields after the command's name; stime follows
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	return fields[utime] + " " + fields[utime+1]
}

func hardware() string {
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if model, err := field("/proc/cpuinfo", "model name"); err == nil {
		text += " of " + model
	}
	if total, err := field("/proc/meminfo", "MemTotal"); err == nil {
		n, _ := parseBytes(total)
		text += fmt.Sprintf(", %.0f GiB", float64(n)/(1<<30))
	}
	return fmt.Sprintf("%s, %s/%s, %s", text, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// DirBytes returns the size of the files under dir, which may be changing.
func DirBytes(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				total += info.Size()
			}
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	})
	return total, err
}

// DeletedBytes returns the size of the files under dir that are deleted, but
// take disk space still because the process has them mapped.
func DeletedBytes(dir string) (total int64, err error) {
	maps, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, dir) && strings.HasSuffix(line, "(deleted)\n") {
			var start, end int64
			if _, err := fmt.Sscanf(line, "%x-%x", &start, &end); err != nil {
				return 0, err
			}
			total += end - start
		}
	}
	return total, err
}

// ResidentBytes returns the size of the pages of files under dir that the
// process has faulted in. Linux maps the neighbours of a page along with it.
func ResidentBytes(dir string) (total int64, err error) {
	smaps, err := os.ReadFile("/proc/self/smaps")
	inside := false
	for line := range strings.Lines(string(smaps)) {
		if size, ok := strings.CutPrefix(line, "Rss:"); ok && inside {
			n, err := parseBytes(size)
			if err != nil {
				return 0, err
			}
			total, inside = total+n, false
		}
		inside = inside || strings.Contains(line, dir)
	}
	return total, err
}
