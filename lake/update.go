package lake

import (
	"context"
	"maps"
	"reflect"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/google/uuid"

	"github.com/freshet-db/freshet"
	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/types/schema"
	"github.com/freshet-db/freshet/lake/internal/delta"
	"github.com/freshet-db/freshet/store"
)

// What a mirror's log records of its table. docs/formats.md has the meanings.
const (
	propertyTable = "freshet.table"
	txnWrites     = "freshet.writes"
	txnSchema     = "freshet.schema"
	txnManifest   = "freshet.manifest"
	txnExpiry     = "freshet.expiry"
	txnCutoff     = "freshet.cutoff"
)

// markFilled is in the metadata of a column that was added with a default.
const markFilled = "freshet.filled"

const propertyVectors = "delta.enableDeletionVectors"

// An update takes a mirror from one version to the state of a view.
type update struct {
	view  *freshet.Stack
	def   *schema.Table
	store store.Store
	old   *delta.Snapshot
	opts  PublishOptions

	schema     *delta.Schema
	commit     *delta.Commit
	dataChange bool
	revived    bool // the mirror was published with a later cutoff, or one of another column, so rows that it lacks may be live
	pending    []pendingFile
	result     PublishResult
}

// plan fills the commit, which stays empty if the mirror is up to date. The files
// that it adds are left pending.
func (u *update) plan(ctx context.Context) (err error) {
	if u.schema, err = delta.NewSchema(u.columns(), u.opts.RawNanos); err != nil {
		return err
	}
	writes, version := int64(u.view.Writes), int64(u.def.Version)
	if err := u.checkMirror(writes, version); err != nil {
		return err
	}
	// A publish never sets the property to false, so the mirror's owner has.
	u.opts.Rewrite = u.opts.Rewrite || u.old.Metadata.Says(propertyVectors, false)
	if u.result.Rows, err = u.view.Count(ctx); err != nil {
		return err
	}
	u.dataChange = u.old.Version < 0 || writes != u.old.Txns[txnWrites].Version || version != u.old.Txns[txnSchema].Version || u.schema.String != u.old.Metadata.SchemaString
	u.planMetadata()
	if !u.dataChange && len(u.commit.Actions) == 0 && u.def.ExpiresBy() < 0 && int64(u.view.Version) < u.old.Txns[txnManifest].Version {
		return nil // the same rows, from before a flush or compaction that the mirror has
	}
	expiry, had, cutoff := int64(u.def.Expiry.Field), u.old.Txns[txnExpiry].Version, u.view.Cutoff // 0 for none
	u.revived = had != 0 && (had != expiry || cutoff.Before(time.Unix(0, u.old.Txns[txnCutoff].Version)))
	if err := u.planFiles(ctx); err != nil {
		return err
	}
	// Writes that cancel out are recorded too, or a state between them could follow.
	if u.dataChange || len(u.commit.Actions) > 0 {
		u.do(delta.Action{Txn: &delta.Txn{AppID: txnWrites, Version: writes}})
		u.do(delta.Action{Txn: &delta.Txn{AppID: txnSchema, Version: version}})
		u.do(delta.Action{Txn: &delta.Txn{AppID: txnManifest, Version: int64(u.view.Version)}})
	}
	if had != expiry {
		u.do(delta.Action{Txn: &delta.Txn{AppID: txnExpiry, Version: expiry}})
	}
	if expiry != 0 && len(u.commit.Actions) > 0 {
		u.do(delta.Action{Txn: &delta.Txn{AppID: txnCutoff, Version: cutoff.UnixNano()}})
	}
	return u.old.CheckActions(u.commit.Actions)
}

func (u *update) do(a delta.Action) { u.commit.Actions = append(u.commit.Actions, a) }

// columns returns the table's columns, each marked with its id and its own type. So
// a column that is dropped and added again, or changes its unit, is a new one.
func (u *update) columns() (columns []arrow.Field) {
	for _, f := range u.def.Fields {
		marks := map[string]string{"freshet.id": strconv.Itoa(int(f.ID)), "freshet.type": f.Type.String()}
		if f.Fill != "" {
			marks[markFilled] = "true"
		}
		columns = append(columns, arrow.Field{Name: f.Name, Type: f.Type, Metadata: arrow.MetadataFrom(marks)})
	}
	return columns
}

func (u *update) checkMirror(writes, version int64) error {
	if u.old.Version < 0 {
		return nil
	}
	switch had := u.old.Txns; {
	case u.old.Metadata.Configuration[propertyTable] == "":
		return errs.New(errs.ErrConflict, "the destination is a Delta table that Freshet did not publish; choose an empty folder")
	case u.old.Metadata.Configuration[propertyTable] != u.view.History:
		return errs.New(errs.ErrConflict, "the destination mirrors another table, or this one in another branch or copy; choose an empty folder")
	case writes < had[txnWrites].Version || version < had[txnSchema].Version:
		return errs.New(errs.ErrConflict, "the mirror has a later state (%d writes, definition %d) than this one (%d, %d), and does not go back; choose an empty folder",
			had[txnWrites].Version, had[txnSchema].Version, writes, version)
	}
	return u.old.CheckWritable()
}

func (u *update) planMetadata() {
	if p := u.old.Protocol.Raise(u.schema.Protocol(!u.opts.Rewrite)); !reflect.DeepEqual(p, u.old.Protocol) {
		u.do(delta.Action{Protocol: p})
	}
	m := delta.Metadata{
		ID:               uuid.NewString(),
		Name:             u.def.Name,
		Format:           delta.Format{Provider: "parquet", Options: map[string]string{}},
		PartitionColumns: []string{},
		Configuration:    map[string]string{propertyTable: u.view.History},
		CreatedTime:      time.Now().UnixMilli(),
	}
	if u.old.Metadata != nil {
		m = *u.old.Metadata
		m.Configuration = maps.Clone(m.Configuration)
	}
	m.SchemaString = u.schema.String
	if !u.opts.Rewrite {
		m.Configuration[propertyVectors] = "true"
	} else if m.Says(propertyVectors, true) {
		delete(m.Configuration, propertyVectors)
	}
	if !reflect.DeepEqual(&m, u.old.Metadata) {
		u.do(delta.Action{Metadata: &m})
	}
}
