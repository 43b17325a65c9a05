package filter

import (
	"github.com/apache/arrow-go/v18/arrow"
)

// A Placeholder stands in for an argument that is yet to come. It binds as NULL, and learns on the way what type is expected.
type Placeholder struct {
	Type arrow.DataType // text until more is known, since text can spell any value
}

// Placeholders returns a *Placeholder for each ? of a statement, or nothing if that cannot be read.
func Placeholders(text string) (args []any) {
	s, _ := selections.read(withoutComments(text))
	for range s.params {
		args = append(args, &Placeholder{arrow.BinaryTypes.String})
	}
	return args
}

// standsFor reports whether c is a Placeholder, and gives that its type.
func (c constant) standsFor(dt arrow.DataType) bool {
	if c.given == nil || c.given.placeholder == nil {
		return false
	}
	c.given.placeholder.Type = dt
	return true
}
