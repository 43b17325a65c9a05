package temporal

import (
	"testing"
	"time"
	_ "time/tzdata" // for machines without zone files

	"github.com/apache/arrow-go/v18/arrow"
)

// A write goes by Ticks and a filter by Seconds, so the two must agree.
func TestInstants(t *testing.T) {
	for text, want := range map[string]string{
		"2024/3/5":                           "2024-03-05T00:00:00Z",
		"1969-12-31 23:59:59.25":             "1969-12-31T23:59:59.25Z",
		"2024-03-05 24:00-0130":              "2024-03-06T01:30:00Z",
		"2024-03-05 7:00 America/Lima":       "2024-03-05T12:00:00Z",
		"2024-07-05 2:00 PM Europe/Oslo":     "2024-07-05T12:00:00Z",
		"2024-03-05 12:00:00 +0000 UTC":      "2024-03-05T12:00:00Z",
		"Tuesday, March 5th, 2024 12:00 GMT": "2024-03-05T12:00:00Z",
		"01/02/2024":                         "", "3/25/24": "", "2023-02-29": "", "2024-03-05T": "",
		"2024-03-05 12:00 Mars/Olympus": "", "2024-03-05 12:00+25": "", "2024-03-05 12:00 Local": "",
	} {
		m, ok := Parse(text)
		if ok != (want != "") {
			t.Errorf("%q: read is %v", text, ok)
		}
		if !ok {
			continue
		}
		ticks, err := m.Ticks(arrow.FixedWidthTypes.Timestamp_ms)
		seconds, _ := m.Seconds().Float64()
		if got := time.UnixMilli(ticks).UTC().Format(time.RFC3339Nano); err != nil || got != want || seconds*1000 != float64(ticks) {
			t.Errorf("%q is %s, %v, and %v seconds; want %s", text, got, err, seconds, want)
		}
	}
}

func TestDurations(t *testing.T) {
	dt := arrow.FixedWidthTypes.Duration_us
	for text, want := range map[string]int64{"0": 0, "-1.5s": -1.5e6, ".5ms": 500, "3μs": 3, "1 day 00:00:01": 86401e6, "36:00:00": 129600e6} {
		if got, err := SpanTicks([]byte(text), dt); err != nil || got != want {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "5", "01:30", "3M", "1ns", "1e30s", "-1 day 2 hours", "--1s"} {
		if got, err := SpanTicks([]byte(text), dt); err == nil {
			t.Errorf("%q is %d", text, got)
		}
	}
}
