package server

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/govalue"
)

// This file tells drivers and tools what there is. Tables have no catalogue, and their schema has the empty name.

type (
	descriptor = flight.FlightDescriptor
	chunks     = <-chan flight.StreamChunk
)

const tableType = "TABLE"

// listing gives the ticket for a list, which is its command.
func listing(d *descriptor, s *arrow.Schema) (*flight.FlightInfo, error) {
	return &flight.FlightInfo{
		Schema: serialize(s), FlightDescriptor: d, TotalRecords: -1, TotalBytes: -1,
		Endpoint: []*flight.FlightEndpoint{{Ticket: &flight.Ticket{Ticket: d.GetCmd()}}},
	}, nil
}

// list makes a result of some rows, whose values beyond the schema's it leaves out.
func list(s *arrow.Schema, rows ...[]any) (*arrow.Schema, chunks, error) {
	columns := make([]arrow.Array, s.NumFields())
	for i, f := range s.Fields() {
		var values []any
		for _, row := range rows {
			values = append(values, row[i])
		}
		var err error
		if columns[i], err = govalue.Array(f, values...); err != nil {
			return nil, nil, err
		}
	}
	out := make(chan flight.StreamChunk, 1)
	out <- flight.StreamChunk{Data: array.NewRecordBatch(s, columns, int64(len(rows)))}
	close(out)
	return s, out, nil
}

// like returns the test of a pattern with % and _, which a backslash escapes. No pattern passes every name.
func like(pattern *string) (func(name string) bool, error) {
	if pattern == nil {
		return func(string) bool { return true }, nil
	} else if len(*pattern) > maxPatternBytes {
		return nil, errs.Invalid("a pattern may have %d bytes", maxPatternBytes)
	}
	re, err := regexp.Compile("(?s)^" + wildcards.Replace(regexp.QuoteMeta(*pattern)) + "$")
	if err != nil {
		return nil, errs.Invalid("the pattern: %w", err)
	}
	return func(name string) bool { return name == *pattern || re.MatchString(name) }, nil
}

const maxPatternBytes = 1 << 10

var wildcards = strings.NewReplacer(`\\\\`, `\\`, `\\%`, "%", `\\_`, "_", "%", ".*", "_", ".")

func unnamed(name *string) bool { return name == nil || *name == "" }

// asksForOurs reports whether a request's filters pass the one schema.
func asksForOurs(q flightsql.GetDBSchemas) bool {
	pattern := q.GetDBSchemaFilterPattern()
	return unnamed(q.GetCatalog()) && (pattern == nil || strings.Trim(*pattern, "%") == "")
}

func (*commands) GetFlightInfoCatalogs(_ context.Context, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.Catalogs)
}

func (*commands) DoGetCatalogs(context.Context) (*arrow.Schema, chunks, error) {
	return list(schema_ref.Catalogs)
}

func (*commands) GetFlightInfoSchemas(_ context.Context, _ flightsql.GetDBSchemas, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.DBSchemas)
}

func (*commands) DoGetDBSchemas(_ context.Context, q flightsql.GetDBSchemas) (*arrow.Schema, chunks, error) {
	if !asksForOurs(q) {
		return list(schema_ref.DBSchemas)
	}
	return list(schema_ref.DBSchemas, []any{nil, ""})
}

func (*commands) GetFlightInfoTableTypes(_ context.Context, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.TableTypes)
}

func (*commands) DoGetTableTypes(context.Context) (*arrow.Schema, chunks, error) {
	return list(schema_ref.TableTypes, []any{tableType})
}

func schemaOfTables(q flightsql.GetTables) *arrow.Schema {
	if q.GetIncludeSchema() {
		return schema_ref.TablesWithIncludedSchema
	}
	return schema_ref.Tables
}

func (*commands) GetFlightInfoTables(_ context.Context, q flightsql.GetTables, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schemaOfTables(q))
}

func (c *commands) DoGetTables(ctx context.Context, q flightsql.GetTables) (*arrow.Schema, chunks, error) {
	wanted, err := like(q.GetTableNameFilterPattern())
	if err != nil {
		return nil, nil, err
	} else if types := q.GetTableTypes(); !asksForOurs(q) || len(types) > 0 && !slices.Contains(types, tableType) {
		return list(schemaOfTables(q))
	}
	var rows [][]any
	err = c.eachTable(ctx, wanted, func(name string, spec freshet.TableSpec) {
		rows = append(rows, []any{nil, "", name, tableType, serialize(spec.Schema)})
	})
	if err != nil {
		return nil, nil, err
	}
	return list(schemaOfTables(q), rows...)
}

func (c *commands) eachTable(ctx context.Context, wanted func(name string) bool, visit func(name string, spec freshet.TableSpec)) error {
	return c.reading(ctx, func(all tables) error {
		for _, name := range all.Tables() {
			if !wanted(name) {
				continue
			}
			var spec freshet.TableSpec
			t, err := all.Table(name)
			if err == nil {
				spec, err = t.Spec()
			}
			if err == nil {
				visit(name, spec)
			} else if !errors.Is(err, freshet.ErrNotFound) { // or else it has just been dropped
				return err
			}
		}
		return nil
	})
}

func (*commands) GetFlightInfoPrimaryKeys(_ context.Context, _ flightsql.TableRef, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.PrimaryKeys)
}

func (c *commands) DoGetPrimaryKeys(ctx context.Context, t flightsql.TableRef) (*arrow.Schema, chunks, error) {
	var rows [][]any
	wanted := func(name string) bool { return name == t.Table && unnamed(t.Catalog) && unnamed(t.DBSchema) }
	err := c.eachTable(ctx, wanted, func(name string, spec freshet.TableSpec) {
		for i, key := range spec.Key {
			rows = append(rows, []any{nil, "", name, key, i + 1, nil})
		}
	})
	if err != nil {
		return nil, nil, err
	}
	return list(schema_ref.PrimaryKeys, rows...)
}

// There are no foreign keys, and no types to declare in SQL. Tools ask all the same, and stop at an error.

func (*commands) GetFlightInfoImportedKeys(_ context.Context, _ flightsql.TableRef, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.ImportedKeys)
}

func (*commands) DoGetImportedKeys(context.Context, flightsql.TableRef) (*arrow.Schema, chunks, error) {
	return list(schema_ref.ImportedKeys)
}

func (*commands) GetFlightInfoExportedKeys(_ context.Context, _ flightsql.TableRef, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.ExportedKeys)
}

func (*commands) DoGetExportedKeys(context.Context, flightsql.TableRef) (*arrow.Schema, chunks, error) {
	return list(schema_ref.ExportedKeys)
}

func (*commands) GetFlightInfoCrossReference(_ context.Context, _ flightsql.CrossTableRef, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.CrossReference)
}

func (*commands) DoGetCrossReference(context.Context, flightsql.CrossTableRef) (*arrow.Schema, chunks, error) {
	return list(schema_ref.CrossReference)
}

func (*commands) GetFlightInfoXdbcTypeInfo(_ context.Context, _ flightsql.GetXdbcTypeInfo, d *descriptor) (*flight.FlightInfo, error) {
	return listing(d, schema_ref.XdbcTypeInfo)
}

func (*commands) DoGetXdbcTypeInfo(context.Context, flightsql.GetXdbcTypeInfo) (*arrow.Schema, chunks, error) {
	return list(schema_ref.XdbcTypeInfo)
}
