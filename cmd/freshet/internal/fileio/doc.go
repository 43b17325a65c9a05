// Package fileio reads and writes users' files for the freshet command. It gives and takes Arrow
// batches, and never opens a database.
//
// # Reading
//
// [Open] takes CSV, TSV, JSON, JSON Lines, Parquet and Arrow, gzipped or not. For a new table,
// [Input.Infer] reads everything once to find a schema that loses nothing. [Input.Batches] then reads into
// that schema, or straight into an existing table's:
//
//	in, err := fileio.Open(paths, opts)
//	defer in.Close()
//	schema, err := in.Infer(ctx) // or the table's schema
//	for batch, err := range in.Batches(ctx, schema) {
//		...
//		if err := table.Upsert(ctx, batch.Rows); err != nil {
//			return batch.Locate(err) // orders.csv line 4,812: column "id": ...
//		}
//	}
//
// Errors name the flag that would mend them, so a command that reads files must offer these:
//
//	--input-format FORMAT   Options.Format
//	--encoding NAME         Options.Encoding
//	--delimiter CHAR        Options.Delimiter
//	--header-line N         Options.HeaderLine
//	--decimal point|comma   Options.Decimal
//	--dates dmy|mdy         Options.Dates
//	--date-numbers WAY      Options.DateNumbers
//	--years-from YEAR       Options.YearsFrom
//	--null TEXT             Options.Nulls, repeatable
//	--rename OLD=NEW        Options.Renames, repeatable
//	--ignore-unknown        Options.IgnoreUnknown
//	--type COL=TYPE         Options.Types, repeatable; only where a table can be created
//
// # Writing
//
// [NewWriter] streams batches as a table, JSON Lines, CSV, Arrow or Parquet. [Escape] makes any other
// text, such as an error message, harmless on a terminal.
package fileio
