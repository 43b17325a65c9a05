// Package analysis turns text into the terms that a text index stores and a search looks for.
// What it takes for a term is part of the stored format.
package analysis
