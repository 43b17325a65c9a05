package delta

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/parallel"
	"github.com/freshet-db/freshet/store"
)

// LogDir is the folder of the log within a table.
const LogDir = "_delta_log"

// CommitName returns the name of the commit that makes a version.
func CommitName(version int64) string { return fmt.Sprintf("%s/%020d.json", LogDir, version) }

// A Table is a store that holds a Delta table at its root.
type Table struct {
	Store store.Store
	// Location is the root's URL or absolute path. Without it, absolute paths
	// in the log are refused.
	Location string
	// Tombstones makes snapshots keep their removes, which only a writer needs.
	Tombstones bool
}

// A Snapshot is the state of a table at one version.
type Snapshot struct {
	Version  int64
	Protocol *Protocol
	Metadata *Metadata
	Files    []File         // ordered by name
	Txns     map[string]Txn // by application
	// Checkpoint is the version of the newest checkpoint, or -1.
	Checkpoint int64

	tombstones map[fileKey]*Remove
	commit     []byte // the start of the version's commit, if that still exists
}

// A File is a data file of a snapshot.
type File struct {
	Name string // in the store
	*Add
}

// ErrNoCommit says that the log's folder holds only other files.
var ErrNoCommit = errs.New(errs.ErrNotFound, "the Delta table has no commit yet")

// Load returns the latest snapshot, or nil if the store holds no Delta log.
func (t Table) Load(ctx context.Context) (*Snapshot, error) {
	var failure error
	for tried := int64(-1); ; {
		objects, err := t.Store.List(ctx, LogDir)
		if err != nil || len(objects) == 0 {
			return nil, cmp.Or(failure, err)
		}
		// A trim may take files after they are listed, but leaves a newer checkpoint.
		l := readListing(objects)
		if failure != nil && l.checkpointVersion <= tried {
			return nil, failure
		}
		s, err := t.load(ctx, l)
		if !errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, store.ErrNotFound) {
			return s, err
		}
		failure, tried = err, l.checkpointVersion
	}
}

func (t Table) load(ctx context.Context, l listing) (*Snapshot, error) {
	if l.latest < 0 {
		return nil, ErrNoCommit
	}
	r := &replay{table: t, files: map[fileKey]File{}}
	r.Version, r.Checkpoint = l.latest, l.checkpointVersion
	r.Txns, r.tombstones = map[string]Txn{}, map[fileKey]*Remove{}
	for _, part := range l.checkpoint {
		if err := t.readCheckpoint(ctx, part, r.apply); err != nil {
			return nil, err
		}
	}
	err := r.applyCommits(ctx, l.checkpointVersion+1)
	if errors.Is(err, errs.ErrCorrupt) && l.v2Checkpoint {
		err = lacking(`the feature "v2Checkpoint"`)
	}
	if err != nil {
		return nil, err
	}
	return r.finish()
}

// IsLatest reports whether s is still the table's latest snapshot. It takes two
// small reads, however long the log is.
func (t Table) IsLatest(ctx context.Context, s *Snapshot) (bool, error) {
	err := t.Store.ReadAt(ctx, CommitName(s.Version+1), make([]byte, 1), 0)
	if !errors.Is(err, store.ErrNotFound) {
		return false, ignoreShort(err)
	}
	// The next commit is missing too once the log has been cleaned up past it,
	// or the table made anew. Then this one is gone as well, or different.
	if len(s.commit) == 0 {
		return false, nil
	}
	now := make([]byte, len(s.commit))
	err = t.Store.ReadAt(ctx, CommitName(s.Version), now, 0)
	return err == nil && bytes.Equal(now, s.commit), ignoreShort(err)
}

func ignoreShort(err error) error {
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

var logName = regexp.MustCompile(`^` + LogDir + `/(\d{20})\.(?:(json)|checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet|(checkpoint\..{36}\.(?:json|parquet)))$`)

// A listing is what the names in a log say. _last_checkpoint is not consulted:
// it only shortens listings, and a store has no way to start one midway.
type listing struct {
	latest            int64
	checkpoint        []store.Object // the parts of the newest that has them all
	checkpointVersion int64
	checkpoints       []int64 // the versions of all that are whole
	v2Checkpoint      bool
}

func readListing(objects []store.Object) listing {
	type set struct{ version, parts int64 }
	sets := map[set][]store.Object{}
	l := listing{latest: -1, checkpointVersion: -1}
	for _, o := range objects {
		m := logName.FindStringSubmatch(o.Name)
		if m == nil {
			continue
		}
		version, err := strconv.ParseInt(m[1], 10, 64)
		if err != nil {
			continue
		}
		l.latest = max(l.latest, version)
		if m[4] != "" {
			l.v2Checkpoint = true
		} else if m[2] == "" && o.Size > 0 {
			parts, _ := strconv.ParseInt(m[3], 10, 64) // 0 for a classic checkpoint
			s := set{version, parts}
			sets[s] = append(sets[s], o)
			if int64(len(sets[s])) != max(parts, 1) {
				continue
			}
			l.checkpoints = append(l.checkpoints, version)
			if version > l.checkpointVersion {
				l.checkpoint, l.checkpointVersion = sets[s], version
			}
		}
	}
	return l
}

// A fileKey identifies a logical file.
type fileKey struct{ name, deletionVector string }

// A replay reconciles actions into a snapshot.
type replay struct {
	Snapshot
	table Table
	files map[fileKey]File
}

func (r *replay) apply(a Action) {
	switch {
	case a.Protocol != nil:
		r.Protocol = a.Protocol
	case a.Metadata != nil:
		r.Metadata = a.Metadata
	case a.Add != nil:
		key := r.key(a.Add.Path, a.Add.DeletionVector)
		r.files[key] = File{Add: a.Add}
		delete(r.tombstones, key)
	case a.Remove != nil:
		key := r.key(a.Remove.Path, a.Remove.DeletionVector)
		delete(r.files, key)
		if r.table.Tombstones {
			r.tombstones[key] = a.Remove
		}
	case a.Txn != nil:
		r.Txns[a.Txn.AppID] = *a.Txn
	}
}

// key gives two spellings of one path the same key. A path that cannot be
// resolved is an error only if its file is still in the table at the end.
func (r *replay) key(path string, dv *DeletionVector) fileKey {
	name, err := r.table.Resolve(path)
	if err != nil {
		name = "/" + path
	}
	return fileKey{name, dv.ID()}
}

// applyCommits replays the commits from a version on, fetching several at once.
func (r *replay) applyCommits(ctx context.Context, from int64) error {
	const window = 16
	for ; from <= r.Version; from += window {
		commits := make([][]byte, min(window, r.Version-from+1))
		err := parallel.Limit(ctx, window, len(commits), func(i int) (err error) {
			name := CommitName(from + int64(i))
			if commits[i], err = r.table.Store.Get(ctx, name); errors.Is(err, store.ErrNotFound) {
				return errs.Corrupt("the Delta log", "%s is missing, and no checkpoint covers it", name)
			}
			return err
		})
		if err != nil {
			return err
		}
		for i, commit := range commits {
			if err := r.applyCommit(CommitName(from+int64(i)), commit); err != nil {
				return err
			}
		}
		r.remember(commits[len(commits)-1])
	}
	if r.commit == nil {
		commit, err := r.table.Store.Get(ctx, CommitName(r.Version))
		r.remember(commit)
		return ignoreShort(err)
	}
	return nil
}

func (r *replay) remember(commit []byte) { r.commit = bytes.Clone(commit[:min(len(commit), 4096)]) }

func (r *replay) applyCommit(name string, commit []byte) error {
	number := 0
	for line := range bytes.Lines(commit) {
		number++
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var a Action
		if err := json.Unmarshal(line, &a); err != nil {
			return errs.Corrupt(name, "line %d: %w", number, err)
		}
		r.apply(a)
	}
	return nil
}

func (r *replay) finish() (*Snapshot, error) {
	if r.Protocol == nil || r.Metadata == nil {
		return nil, errs.Corrupt("the Delta log", "it lacks a protocol or a metaData action")
	}
	if err := cmp.Or(r.Protocol.checkReadable(), r.Metadata.checkReadable()); err != nil {
		return nil, err
	}
	s := r.Snapshot
	for _, key := range slices.SortedFunc(maps.Keys(r.files), func(a, b fileKey) int { return cmp.Compare(a.name, b.name) }) {
		f := r.files[key]
		var err error
		if f.Name, err = r.table.Resolve(f.Path); err != nil {
			return nil, err
		}
		if n := len(s.Files); n > 0 && s.Files[n-1].Name == f.Name {
			return nil, errs.Corrupt("the Delta log", "it holds %q twice, with different deletion vectors", f.Name)
		}
		s.Files = append(s.Files, f)
	}
	return &s, nil
}

var uriScheme = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+):/`)

// Resolve turns a path of the log, which is a relative or absolute URI, into a
// name in the store. It refuses one that leads out of the table.
func (t Table) Resolve(uri string) (string, error) {
	name, err := url.PathUnescape(uri)
	if err != nil {
		return "", errs.Corrupt("the Delta log", "path %q: %w", uri, err)
	}
	inside := true
	if strings.HasPrefix(uri, "/") || uriScheme.MatchString(uri) {
		name, inside = strings.CutPrefix(canonical(name), canonical(filepath.ToSlash(t.Location))+"/")
		inside = inside && t.Location != ""
	}
	if name = path.Clean(name); !inside || name == "." || !fs.ValidPath(name) || strings.ContainsAny(name, "\\\x00") {
		return "", errs.Invalid("the Delta log refers to %q, which lies outside the table's folder", uri)
	}
	return name, nil
}

// canonical gives the spellings of an absolute location one form: the scheme, a
// slash, and a clean path that starts with the bucket if there is one.
func canonical(location string) string {
	scheme := "file"
	if m := uriScheme.FindStringSubmatch(location); m != nil {
		scheme, location = strings.ToLower(m[1]), location[len(m[0]):]
	}
	if scheme == "s3a" || scheme == "s3n" {
		scheme = "s3"
	}
	return path.Join(scheme, path.Clean("/"+location))
}
