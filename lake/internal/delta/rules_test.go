package delta

import (
	"testing"
	"time"
)

func TestPeriods(t *testing.T) {
	const refused = -1
	for text, want := range map[string]time.Duration{
		"":                        time.Minute,
		"interval 1 week":         7 * day,
		"INTERVAL 2 DAYS 3 Hours": 51 * time.Hour,
		"30 days":                 30 * day,
		"interval 0 seconds":      0,
		"interval 100000 weeks":   15250 * 7 * day,
		"interval":                refused,
		"7":                       refused,
		"interval -1 day":         refused,
		"interval 1 month":        refused,
	} {
		m := &Metadata{Configuration: map[string]string{"p": text}}
		if got, err := m.period("p", time.Minute); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
