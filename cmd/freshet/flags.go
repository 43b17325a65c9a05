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
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   *string
	allowed []string
}

func choiceFlag(cmd *cobra.Command, value *string, name, usage string, allowed ...string) {
	cmd.Flags().Var(choice{value, allowed}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag is new
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "WORD" }

func (c choice) Set(s string) error {
	*c.value = strings.ToLower(s)
	if !slices.Contains(c.allowed, *c.value) {
		return fmt.Errorf("choose from %s", strings.Join(c.allowed, ", "))
	}
	return nil
}

// atLeast is an integer flag with a lower bound.
type atLeast struct {
	value *int
	least int
}

func (n atLeast) String() string { return strconv.Itoa(*n.value) }
func (n atLeast) Type() string   { return "N" }

func (n atLeast) Set(s string) (err error) {
	if *n.value, err = strconv.Atoi(s); err != nil || *n.value < n.least {
		return fmt.Errorf("give a whole number from %d up", n.least)
	}
	return nil
}

// byteSize is a flag such as 64MiB.
type byteSize int64

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

func (b *byteSize) Type() string { return "SIZE" }

func (b *byteSize) Set(s string) error {
	s = strings.ToLower(s)
	digits := strings.TrimRight(s, "kmgib")
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if n *= sizeUnits[s[len(digits):]]; err != nil || !(n >= 1 && n < math.MaxInt64) {
		return errors.New("give a size such as 64MiB")
	}
	*b = byteSize(n)
	return nil
}

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return sizeText(int64(*b))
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

func (p *period) Type() string { return "DURATION" }

func (p *period) String() string {
	if !p.given {
		return ""
	}
	return p.Duration.String()
}

func (p *period) Set(s string) (err error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); err == nil && strings.HasSuffix(s, "d") {
		s = fmt.Sprintf("%dh", 24*days)
	}
	if p.Duration, err = time.ParseDuration(s); err != nil || p.Duration < 0 {
		return errors.New("give a duration such as 0, 90s, 12h or 7d")
	}
	p.given = true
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

func parseRename(arg string) (from, to string, err error) {
	if from, to, _ = strings.Cut(arg, "="); from == "" || to == "" {
		err = errors.New("give OLD=NEW")
	}
	return from, to, err
}

// trimmed returns the names of a list flag without the spaces that follow its commas.
func trimmed(names []string) (out []string) {
	for _, name := range names {
		out = append(out, strings.TrimSpace(name))
	}
	return out
}
