package sizes

import (
	"reflect"
	"testing"
)

// A threshold that the tiny table leaves at its default is one that no history crosses.
func TestEachThresholdIsSetAndShrunk(t *testing.T) {
	usual, shrunk := reflect.ValueOf(*Default()), reflect.ValueOf(*Tiny())
	for i := range usual.NumField() {
		if usual.Field(i).Kind() == reflect.Bool { // a switch, not a threshold
			continue
		}
		if a, b := usual.Field(i), shrunk.Field(i); a.IsZero() || b.IsZero() || a.Equal(b) {
			t.Errorf("%s is %v by default, and %v in the tiny table", usual.Type().Field(i).Name, a, b)
		}
	}
}

func TestAValueCarriesItsTable(t *testing.T) {
	var source struct{ Carrier }
	if Of(source) != Default() || Of("no carrier") != Default() {
		t.Error("a value without a table does not have the default")
	}
	Give(&source, Tiny())
	if Of(source) != Tiny() || Of(&source) != Tiny() {
		t.Error("the table is lost")
	}
}
