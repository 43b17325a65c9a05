package sizes

// A Carrier takes a Table along with a value, such as a source, into code that knows
// nothing of the handle. It has no exported member, so a public type can embed it
// without making a promise. The zero Carrier has the default.
type Carrier struct{ table *Table }

// Carry returns a Carrier of t.
func Carry(t *Table) Carrier { return Carrier{t} }

func (c Carrier) carried() *Table { return c.table }

func (c *Carrier) carry(t *Table) { c.table = t }

// Give makes a value that embeds a Carrier carry t. It must not be in use yet.
func Give(to interface{ carry(*Table) }, t *Table) { to.carry(t) }

// Of returns the Table that v carries, or else the default.
func Of(v any) *Table {
	if c, ok := v.(interface{ carried() *Table }); ok && c.carried() != nil {
		return c.carried()
	}
	return Default()
}
