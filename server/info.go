package server

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/freshet-db/freshet/internal/base/limits"
)

// sqlInfo is what drivers learn of the server and its SQL.
func sqlInfo(c Config) map[flightsql.SqlInfo]any {
	return map[flightsql.SqlInfo]any{
		flightsql.SqlInfoFlightSqlServerName:                        "Freshet",
		flightsql.SqlInfoFlightSqlServerVersion:                     version(),
		flightsql.SqlInfoFlightSqlServerArrowVersion:                arrow.PkgVersion,
		flightsql.SqlInfoFlightSqlServerReadOnly:                    !c.Write,
		flightsql.SqlInfoFlightSqlServerSql:                         true,
		flightsql.SqlInfoFlightSqlServerSubstrait:                   false,
		flightsql.SqlInfoFlightSqlServerTransaction:                 int32(flightsql.SqlTransactionNone),
		flightsql.SqlInfoFlightSqlServerCancel:                      false,
		flightsql.SqlInfoFlightSqlServerBulkIngestion:               c.Write,
		flightsql.SqlInfoFlightSqlServerIngestTransactionsSupported: false,
		flightsql.SqlInfoTransactionsSupported:                      false,
		flightsql.SqlInfoDDLCatalog:                                 false,
		flightsql.SqlInfoDDLSchema:                                  false,
		flightsql.SqlInfoDDLTable:                                   false,
		flightsql.SqlInfoIdentifierQuoteChar:                        `"`,
		flightsql.SqlInfoSearchStringEscape:                         `\`,
		flightsql.SqlInfoAllTablesAreASelectable:                    true,
		flightsql.SqlInfoNullOrdering:                               int32(flightsql.SqlNullOrderingSortAtEnd),
		flightsql.SqlInfoSupportsColumnAliasing:                     true,
		flightsql.SqlInfoKeywords:                                   []string{"ILIKE", "LIMIT"},
		flightsql.SqlInfoMaxColumnsInTable:                          int64(limits.Columns),
		flightsql.SqlInfoMaxTablesInSelect:                          int64(1),
		flightsql.SqlInfoMaxStatementLen:                            int64(maxTextBytes),
	}
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == "github.com/freshet-db/freshet" && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}

func (c *commands) registerInfo(config Config) (err error) {
	c.Alloc = memory.DefaultAllocator // or else each call would set it
	for id, value := range sqlInfo(config) {
		c.info, err = append(c.info, uint32(id)), errors.Join(err, c.RegisterSqlInfo(id, value))
	}
	slices.Sort(c.info)
	return err
}

// DoGetSqlInfo leaves out what the server does not know, where arrow-go would refuse the whole request.
//
//nolint:revive // the name is arrow-go's
func (c *commands) DoGetSqlInfo(ctx context.Context, q flightsql.GetSqlInfo) (*arrow.Schema, chunks, error) {
	asked := q.GetInfo()
	known := slices.DeleteFunc(slices.Clone(c.info), func(id uint32) bool { return len(asked) > 0 && !slices.Contains(asked, id) })
	if len(known) == 0 {
		none := make(chan flight.StreamChunk)
		close(none)
		return schema_ref.SqlInfo, none, nil
	}
	return c.BaseServer.DoGetSqlInfo(ctx, &pb.CommandGetSqlInfo{Info: known})
}
