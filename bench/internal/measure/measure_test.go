package measure

import (
	"slices"
	"testing"
)

func TestInTurnAlternatesAndTakesMedians(t *testing.T) {
	figures := []float64{5, 10, 1, 30, 3, 20}
	next := func() (float64, error) {
		figure := figures[0]
		figures = figures[1:]
		return figure, nil
	}
	got, err := InTurn(3, next, nil, next)
	if want := []float64{3, 0, 20}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{
		0: "0", 0.04567: "0.0457", 1: "1.00", 99.96: "100", 1004: "1,000", 403_400: "403,000", 999_600: "1.00 M", 74.2e6: "74.2 M",
	} {
		if got := Number(x); got != want {
			t.Errorf("Number(%g) = %q, want %q", x, got, want)
		}
	}
}
