package server

import (
	"context"
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/alter"
	"github.com/freshet-db/freshet/internal/base/errs"
)

// actions are all that the server takes. Those without a function are Flight SQL's own.
var actions = []struct {
	name, description string
	run               func(ctx context.Context, db *freshet.DB, body []byte) error
}{
	{flightsql.CreatePreparedStatementActionType, "Prepare a statement", nil},
	{flightsql.ClosePreparedStatementActionType, "Close a prepared statement", nil},
	{"flush", "Move the memtables to generations, and wait for the indexes", flush},
	{"compact", "Rewrite each table without its dead rows, and wait for the indexes", compact},
	{"alter", `Change a table: {"table": "items", "changes": [{"add": "colour=string"}]}`, alterTable},
}

func listActions(send func(*flight.ActionType) error) error {
	for _, a := range actions {
		if err := send(&flight.ActionType{Type: a.name, Description: a.description}); err != nil {
			return err
		}
	}
	return nil
}

// act runs an action if it is one of Freshet's own.
func (c *commands) act(ctx context.Context, request *flight.Action) (own bool, _ error) {
	for _, a := range actions {
		if a.name != request.GetType() || a.run == nil {
			continue
		}
		if err := mayWrite(ctx); err != nil {
			return true, err
		}
		return true, a.run(ctx, c.db, request.GetBody())
	}
	return false, nil
}

func flush(ctx context.Context, db *freshet.DB, _ []byte) error {
	if err := db.Flush(ctx); err != nil {
		return err
	}
	return db.WaitForIndexes(ctx)
}

func compact(ctx context.Context, db *freshet.DB, _ []byte) error { return db.Compact(ctx) }

func alterTable(ctx context.Context, db *freshet.DB, body []byte) error {
	var request alter.Request
	if len(body) > maxHandleBytes {
		return errs.Invalid("the body of alter has %d bytes, and the limit is %d", len(body), maxHandleBytes)
	} else if err := json.Unmarshal(body, &request); err != nil {
		return errs.Invalid("the body of alter: %w", err)
	} else if len(request.Changes) == 0 {
		return errs.Invalid(`the body of alter has no "changes"`)
	}
	return request.Apply(ctx, db)
}
