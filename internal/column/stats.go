package column

// Stats summarises one column of one block.
type Stats struct {
	Nulls int
	// Min and Max bound the values that are not NULL, in the order of
	// AppendOrdered. They need not be values of the column. Nil means unbounded.
	Min, Max []byte
}
