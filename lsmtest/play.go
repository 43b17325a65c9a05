package lsmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"testing"
)

// Replay plays each file named *.lsm under scripts as a subtest. A script that
// the engine lacks a capability for fails, and so does finding no script.
func Replay(t *testing.T, factory Factory, scripts fs.FS) {
	t.Helper()
	found := false
	err := fs.WalkDir(scripts, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() || path.Ext(name) != scriptExt {
			return err
		}
		found = true
		t.Run(name, func(t *testing.T) {
			s, err := readScript(scripts, name)
			if err != nil {
				t.Fatal(err)
			}
			r, err := PlayAndReport(t.Context(), factory, s)
			if err != nil {
				t.Fatal(err)
			}
			for _, why := range sortedKeys(r.Weakened) {
				t.Logf("checked less than stated, %d times: %s", r.Weakened[why], why)
			}
		})
		return nil
	})
	if err = cmp.Or(err, require(found, "found no script named *%s", scriptExt)); err != nil {
		t.Fatal(err)
	}
}

// Play runs one script as it stands, and then compares every row with the
// model. The error is a [*Failure] if the engine broke a rule.
func Play(ctx context.Context, factory Factory, s Script) error {
	_, err := PlayAndReport(ctx, factory, s)
	return err
}

// PlayAndReport is [Play], and also says what it covered. Of the report it fills
// in Steps, Layouts and Weakened.
func PlayAndReport(ctx context.Context, factory Factory, s Script) (Report, error) {
	ss, err := sessionFor(ctx, factory, s, s.needs())
	if err != nil {
		return Report{}, err
	}
	out, err := ss.play(ctx, s, false)
	return Report{Steps: len(out.taken), Layouts: out.layouts, Weakened: out.weakened}, err
}

func sessionFor(ctx context.Context, factory Factory, s Script, needs capSet) (session, error) {
	if len(s.tables) == 0 {
		return session{}, errors.New("the script is empty")
	}
	ss, err := newSession(ctx, factory, nil)
	if absent := needs.without(ss.caps); err == nil && absent != nil {
		err = fmt.Errorf("the script needs the capabilities %v, which the engine lacks", absent)
	}
	return ss, err
}
