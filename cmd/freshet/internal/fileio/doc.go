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
// Errors name the flag that would mend them, such as --header-line for Options.HeaderLine. So a command
// that reads files must offer the flag of each option that says how a file is spelt, and of
// Options.IgnoreUnknown and Options.Types where it leaves those to the user.
//
// # Writing
//
// [NewWriter] streams batches as a table, JSON Lines, CSV, Arrow or Parquet. [cell.Escape] makes any other
// text, such as an error message, harmless on a terminal.
package fileio
