package alter

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/analysis"
)

// Metrics are the names of those that there are.
var Metrics = []string{string(freshet.L2), string(freshet.Cosine), string(freshet.Dot)}

// ParsePeriod reads a duration, which may be in days.
func ParsePeriod(s string) (time.Duration, error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(s, "d"), 10, 16); err == nil && strings.HasSuffix(s, "d") {
		s = fmt.Sprintf("%dh", 24*days)
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, errors.New("give a duration such as 0, 90s, 12h or 7d")
	}
	return d, nil
}

// ParseExpiry reads COL:DURATION.
func ParseExpiry(arg string) (freshet.Expiry, error) {
	cut := strings.LastIndexByte(arg, ':')
	if cut < 0 || strings.TrimSpace(arg[:cut]) == "" {
		return freshet.Expiry{}, errors.New("give a column and a duration, such as seen:24h")
	}
	after, err := ParsePeriod(strings.TrimSpace(arg[cut+1:]))
	return freshet.Expiry{Column: strings.TrimSpace(arg[:cut]), After: after}, err
}

// ParseRename reads OLD=NEW.
func ParseRename(arg string) (from, to string, err error) {
	if from, to, _ = strings.Cut(arg, "="); from == "" || to == "" {
		err = errors.New("give OLD=NEW")
	}
	return from, to, err
}

// ParseVectorIndex reads COL[:METRIC].
func ParseVectorIndex(spec string, opts ...freshet.IndexOption) (freshet.Index, error) {
	column, metric := spec, string(freshet.L2)
	if cut := strings.LastIndexByte(spec, ':'); cut >= 0 {
		column, metric = spec[:cut], strings.ToLower(spec[cut+1:])
	}
	if !slices.Contains(Metrics, metric) {
		return freshet.Index{}, fmt.Errorf("%q is not a metric; choose from %s", metric, strings.Join(Metrics, ", "))
	}
	return freshet.VectorIndex(column, freshet.Metric(metric), opts...), nil
}

// ParseTextIndex reads COL[:LANGUAGE]. A column's own name may have a colon.
func ParseTextIndex(spec string) freshet.Index {
	cut := strings.LastIndexByte(spec, ':')
	if language := strings.ToLower(spec[cut+1:]); cut >= 0 && analysis.Known(language) {
		return freshet.TextIndex(spec[:cut], freshet.WithLanguage(language))
	}
	return freshet.TextIndex(spec)
}
