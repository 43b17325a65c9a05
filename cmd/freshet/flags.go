package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/alter"
)

// A flagValue is a flag of a kind that pflag lacks. Only --help reads its kind and its initial value.
type flagValue struct {
	kind, initial string
	set           func(arg string) error
}

func (v flagValue) Type() string         { return v.kind }
func (v flagValue) String() string       { return v.initial }
func (v flagValue) Set(arg string) error { return v.set(arg) }

// choiceFlag adds a flag that takes one of a few words.
func choiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, allowed ...string) {
	cmd.Flags().Var(flagValue{"WORD", string(*value), func(s string) error {
		*value = T(strings.ToLower(s))
		if !slices.Contains(allowed, string(*value)) {
			return fmt.Errorf("choose from %s", strings.Join(allowed, ", "))
		}
		return nil
	}}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
}

// atLeast is an integer flag with a lower bound.
func atLeast(value *int, least int) flagValue {
	return flagValue{"N", strconv.Itoa(*value), func(s string) (err error) {
		*value, err = strconv.Atoi(s)
		if err != nil || *value < least {
			return fmt.Errorf("give a whole number from %d up", least)
		}
		return nil
	}}
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

// byteSize is a flag such as 64MiB.
func byteSize(value *int64) flagValue {
	return flagValue{kind: "SIZE", set: func(s string) error {
		s = strings.ToLower(s)
		digits := strings.TrimRight(s, "kmgib")
		n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
		n *= sizeUnits[s[len(digits):]]
		if err != nil || !(n >= 1 && n < math.MaxInt64) {
			return errors.New("give a size such as 64MiB")
		}
		*value = int64(n)
		return nil
	}}
}

func sizeText(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// period is a duration flag that also takes days, and knows whether it was given.
type period struct {
	time.Duration
	given bool
}

func (p *period) flag() flagValue { return flagValue{kind: "DURATION", set: p.set} }

func (p *period) set(s string) (err error) {
	p.Duration, err = alter.ParsePeriod(s)
	p.given = err == nil
	return err
}

const expireUsage = "let each row expire DURATION after the timestamp in its column COL"

func expiryFlag(e *freshet.Expiry) flagValue {
	return flagValue{kind: "COL:DURATION", set: func(arg string) (err error) {
		*e, err = alter.ParseExpiry(arg)
		return err
	}}
}

// A limit is a size flag that also takes "none", which is zero, and knows whether it was given.
type limit struct {
	bytes int64
	given bool
}

func (l *limit) flag() flagValue { return flagValue{kind: "SIZE", set: l.set} }

func (l *limit) set(s string) error {
	*l = limit{given: true}
	if strings.EqualFold(s, "none") {
		return nil
	}
	if err := byteSize(&l.bytes).Set(s); err != nil {
		return fmt.Errorf("%w, or none", err)
	}
	return nil
}

// nonEmpty refuses flags that were given as the empty string, which is most often an unset shell variable.
func nonEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if f := cmd.Flag(name); f != nil && f.Changed && strings.TrimSpace(f.Value.String()) == "" {
			return usagef("--%s is empty", name)
		}
	}
	return nil
}

// trimmed returns the names of a list flag without the spaces that follow its commas.
func trimmed(names []string) (out []string) {
	for _, name := range names {
		out = append(out, strings.TrimSpace(name))
	}
	return out
}

// indexFlags name the indexes that a table should have.
type indexFlags struct {
	vector, ordered, text []string
	coder                 bool
}

func addIndexFlags(cmd *cobra.Command) *indexFlags {
	x, f := &indexFlags{}, cmd.Flags()
	f.StringArrayVar(&x.vector, "vector", nil, "index `COL[:METRIC]` for --near, by l2 (the default), cosine or dot (repeatable)")
	f.StringArrayVar(&x.ordered, "index", nil, "index a `COLUMN`, or a path such as meta->>'lang', for filters and sorts (repeatable)")
	f.StringArrayVar(&x.text, "text", nil, "index `COL[:LANGUAGE]` for --match and --query; the help of search lists the languages (repeatable)")
	f.BoolVar(&x.coder, "coder-graph", false, "build --vector indexes with coder/hnsw instead of Freshet's own index")
	return x
}

func (x *indexFlags) list() (indexes []freshet.Index, err error) {
	if x.coder && len(x.vector) == 0 {
		return nil, usagef("--coder-graph needs --vector")
	}
	var opts []freshet.IndexOption
	if x.coder {
		opts = append(opts, freshet.WithCoderGraph())
	}
	for _, spec := range x.vector {
		index, err := alter.ParseVectorIndex(spec, opts...)
		if err != nil {
			return nil, usageError{err}
		}
		indexes = append(indexes, index)
	}
	for _, column := range x.ordered {
		indexes = append(indexes, freshet.OrderedIndex(column))
	}
	for _, spec := range x.text {
		indexes = append(indexes, alter.ParseTextIndex(spec))
	}
	return indexes, nil
}

// namesMetric reports whether the metric of a column's vector index was given, and is not just the default.
func (x *indexFlags) namesMetric(column string) bool { return !slices.Contains(x.vector, column) }
