package filter

import (
	"fmt"
	"io"
	"slices"

	"github.com/freshet-db/freshet/internal/types/column"
	"github.com/freshet-db/freshet/internal/types/derive"
)

// A Span is part of the values of one column or path.
type Span struct {
	column.Range      // whose bounds are encodings of whole values
	NoValues     bool // the range is empty
	Nulls        bool // NULL is in it
}

// Within returns a filter for the rows that pass f, which may be nil, and have a value in a span.
// A sort uses it to leave the rows that cannot place to the kernels and the statistics.
func (f *Filter) Within(v *derive.Value, s Span) (*Filter, error) {
	ref := &reference{domainOf(v.Field), v}
	low, err := ref.boundAt(s.Low, s.LowOpen)
	if err != nil {
		return nil, err
	}
	high, err := ref.boundAt(s.High, s.HighOpen)
	if err != nil {
		return nil, err
	}
	var root node = truth(false)
	if !s.NoValues && !apart(high, low) {
		root = within(ref, set{{low, high}})
	}
	if s.Nulls {
		root = newAnyOf([]node{root, complementOf(within(ref, set{{}}))})
	}
	out := &Filter{root: root, references: []*reference{ref}}
	if f != nil {
		out.root, out.columns = allOf{root, f.root}, slices.Clone(f.columns)
		if cost(root) > 1 && cost(f.root) < cost(root) {
			out.root = allOf{f.root, root}
		}
	}
	root.prepare(out.reads)
	return out, nil
}

func (d *domain) boundAt(key []byte, open bool) (bound, error) {
	if key == nil {
		return bound{}, nil
	}
	b := column.NewBuilder(d.dt)
	if _, err := b.AppendDecoded(key); err != nil {
		return bound{}, err
	}
	data := b.Data()
	return bound{&point{column.Buffer(data, len(data.Buffers())-1), key}, open}, nil
}

// Identify writes the text and the arguments of f, which may be nil.
func (f *Filter) Identify(w io.Writer) {
	if f != nil {
		fmt.Fprintf(w, "%q", f.text)
		identify(w, f.args)
	}
}

func identify(w io.Writer, constants []constant) {
	for _, c := range constants {
		fmt.Fprintf(w, "(%d %v %v %q", c.kind, c.exact, c.float, c.bytes)
		identify(w, c.list)
		fmt.Fprint(w, ")")
	}
}
