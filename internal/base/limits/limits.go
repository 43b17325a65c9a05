// Package limits states the bounds on what a caller may ask of the engine.
// Each lies well above real use, and is there so that a mistake is refused
// quickly and in little memory.
package limits

// The limits, all inclusive.
const (
	BatchBytes   = 256 << 20 // the rows of one write, as they are stored
	RowBytes     = 64 << 20  // one row, as it is stored
	KeyBytes     = 64 << 10  // the key columns of one row
	DefaultBytes = 64 << 10  // the default of a column
	Columns      = 10_000    // the columns of a table, or the fields of a struct
	Nesting      = 32        // levels of list, struct and map within a column
	Dimension    = 1 << 16   // the elements of an indexed vector
	Links        = 128       // M, the links of a node in a vector graph
	K            = 1_000_000 // the hits of one search
	NameBytes    = 255       // the name of a table, column, tag or branch
	FilterDepth  = 200       // levels of parentheses and NOT in a filter
	FilterBytes  = 4 << 20   // the text of a filter
	ExtraItems   = 1000      // the items of a SELECT, beyond one for each column of its table
	LineBytes    = 128 << 20 // one line or record of a text file
)

// The limits of text and hybrid searches.
const (
	QueryBytes    = 64 << 10  // the text of a search box
	QueryClauses  = 64        // its words and phrases; each has a bit of a uint64
	QueryPrefixes = 8         // those of them that are prefixes
	QueryGrams    = 2048      // the characters of scripts without spaces, in a search for any word
	PhraseWords   = 64        // the words of one phrase
	Weight        = 1_000_000 // that of a column or a side, and its inverse
)
