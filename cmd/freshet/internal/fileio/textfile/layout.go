package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/freshet-db/freshet/internal/types/cell"
)

const (
	delimiters  = ",\t;|"
	sampleRows  = 100
	sampleBytes = 4 << 20
)

// shape is what one record of the sample looks like under one delimiter.
type shape struct {
	line           int64
	width, filled  int // cells, and cells up to the last with text
	named, known   int // cells with text, and those that are an expected name
	numbers        int
	comment, fault bool
	stray          bool // a quote lies inside a bare cell, as when the delimiter is the wrong one
}

// findLayout looks ahead without consuming anything. It stops early at a line of expected names, or
// if the input stalls, so that a pipe need not fill the sample first.
func findLayout(in *window, opts CSVOptions) (Layout, error) {
	for layout := opts.Layout; layout.Delimiter == 0 || layout.HeaderLine == 0; {
		if !in.eof {
			if err := in.more(); err != nil {
				return layout, err
			}
		}
		candidates, from := []byte(string(opts.Fallback)+delimiters), opts.HeaderLine
		if first, _, ok := bytes.Cut(in.text, []byte("\n")); ok { // Excel's way to name the delimiter
			if sep, ok := bytes.CutPrefix(bytes.TrimSuffix(first, []byte("\r")), []byte("sep=")); ok && len(sep) == 1 {
				candidates, from = sep, max(from, 2)
			}
		}
		if opts.Delimiter != 0 {
			candidates = []byte{opts.Delimiter}
		}
		samples := make([][]shape, len(candidates))
		enough := in.eof || len(in.text) >= sampleBytes
		for i, delimiter := range candidates {
			samples[i] = sample(in, delimiter, from, opts.Known)
			enough = enough || len(samples[i]) == sampleRows
		}
		if i, row, ok := expectedHeader(samples, opts.HeaderLine != 0); ok {
			return Layout{Delimiter: candidates[i], HeaderLine: samples[i][row].line, Skipped: row}, nil
		}
		if !enough && opts.Stalls != nil && slices.ContainsFunc(samples, func(s []shape) bool { return len(s) > 1 }) {
			enough = opts.Stalls()
		}
		if enough && (in.eof || slices.ContainsFunc(samples, func(s []shape) bool { return len(s) > 0 })) {
			return likelyLayout(candidates, samples, opts.HeaderLine != 0)
		}
	}
	return opts.Layout, nil
}

func sample(in *window, delimiter byte, fromLine int64, known func(string) bool) (shapes []shape) {
	sp := splitter{delimiter: delimiter, padded: true}
	for text, line := in.text, in.line; len(text) > 0 && len(shapes) < sampleRows; {
		n, err := sp.split(text, in.eof)
		if errors.Is(err, errMore) {
			break
		} else if err != nil || line < fromLine {
			if n = bytes.IndexByte(text, '\n') + 1; n == 0 {
				n = len(text)
			}
		}
		s := shape{line: line, width: len(sp.cells), filled: filled(sp.cells), comment: text[0] == '#', fault: err != nil}
		for _, c := range sp.cells[:s.filled] {
			if c.blank() {
				continue
			}
			s.named++
			s.stray = s.stray || !c.quoted && bytes.IndexByte(c.text, '"') >= 0
			if cell.IsNumber(c.text) {
				s.numbers++
			}
			if known != nil && len(c.text) < 1024 && known(string(c.text)) {
				s.known++
			}
		}
		if line >= fromLine && (s.filled > 0 || s.fault) {
			shapes = append(shapes, s)
		}
		text, line = text[n:], line+lineBreaks(text[:n])
	}
	return shapes
}

// expectedHeader finds the first line that is mostly expected names.
func expectedHeader(samples [][]shape, pinned bool) (candidate, row int, ok bool) {
	for i, shapes := range samples {
		for r, s := range shapes {
			alone := r == 0 && s.known == 1 && s.width == 1
			if !s.fault && (alone || s.known >= 2 && 2*s.known > s.named) && (!ok || s.line < samples[candidate][row].line) {
				candidate, row, ok = i, r, true
			}
			// Below a line of three cells, or one with an expected name, such a line could be data.
			if pinned || s.filled > 2 && !s.comment || s.known > 0 {
				break
			}
		}
	}
	return candidate, row, ok
}

// likelyLayout takes the delimiter that gives most lines the same number of cells. Above the header it
// skips comments and lines that have one or two cells where the rest have more: titles and the like.
func likelyLayout(candidates []byte, samples [][]shape, pinned bool) (Layout, error) {
	best, width, votes := 0, 1, 0
	for i, shapes := range samples {
		w, n := commonest(shapes, func(s shape) int { return s.width })
		if pinned && len(shapes) > 0 && shapes[0].width < 2 {
			continue
		}
		// A delimiter that only turns up in a few lines is part of their text.
		if first := slices.IndexFunc(shapes, func(s shape) bool { return s.width == w }); w > 1 &&
			(first == 0 || 2*n > len(shapes)-first && n > 1) && (n > votes || n == votes && w > width) {
			best, width, votes = i, w, n
		}
	}
	best, err := breakTie(candidates, samples, best)
	if err != nil {
		return Layout{}, err
	}
	shapes := samples[best]
	width, _ = commonest(shapes, func(s shape) int { return s.width })
	if len(shapes) == 0 {
		return Layout{Delimiter: candidates[best], HeaderLine: 1}, nil
	}
	if pinned {
		return Layout{Delimiter: candidates[best], HeaderLine: shapes[0].line}, nil
	}
	usual, _ := commonest(shapes, func(s shape) int { return s.filled })
	row := max(0, slices.IndexFunc(shapes, func(s shape) bool {
		return votes == 0 || s.filled >= min(usual, 3) && (!s.comment || s.width == width)
	}))
	header := shapes[row]
	layout := Layout{Delimiter: candidates[best], HeaderLine: header.line, Skipped: row, Doubtful: header.numbers > 0}
	if !header.fault && (header.numbers == header.named || row > 0 && header.numbers > 0) {
		return layout, &Error{header.line, errors.New("this line would be the header, but it has numbers for names " +
			"(add a header, or name its line with --header-line; for a single column, add --delimiter tab)")}
	}
	return layout, nil
}

// breakTie checks best against any delimiter that cuts the same lines as evenly, as a semicolon and a comma do
// under the header "name;price, EUR". Quotes can decide that, and so can a file name that promises tabs.
func breakTie(candidates []byte, samples [][]shape, best int) (int, error) {
	type fit struct {
		from  int64 // the first line of the usual width
		lines int
	}
	fitOf := func(shapes []shape) (f fit, stray bool) {
		width, _ := commonest(shapes, func(s shape) int { return s.width })
		if filled, _ := commonest(shapes, func(s shape) int { return s.filled }); filled == 0 {
			return f, false // it only pads the lines
		}
		for _, s := range shapes {
			if s.width == width && !s.fault {
				f, stray = fit{cmp.Or(f.from, s.line), f.lines + 1}, stray || s.stray
			}
		}
		return f, stray
	}
	for i, shapes := range samples {
		chosen, chosenStray := fitOf(samples[best])
		switch rival, rivalStray := fitOf(shapes); {
		case candidates[i] == candidates[best] || rival != chosen || rival.lines == 0 || 2*rival.lines <= len(shapes):
		case rivalStray != chosenStray:
			if chosenStray {
				best = i
			}
		case candidates[0] == '\t' && candidates[i] == '\t':
			best = i
		case candidates[0] != '\t' || candidates[best] != '\t':
			return best, &Error{chosen.from, fmt.Errorf("the cells may be separated by %q or by %q (say which with --delimiter)",
				candidates[best], candidates[i])}
		}
	}
	return best, nil
}

// commonest returns the most frequent count above one, the larger on a tie, and its frequency.
func commonest(shapes []shape, count func(shape) int) (value, times int) {
	seen := map[int]int{}
	for _, s := range shapes {
		if c := count(s); c > 1 && !s.fault {
			if seen[c]++; seen[c] > times || seen[c] == times && c > value {
				value, times = c, seen[c]
			}
		}
	}
	return value, times
}
