// Package delta implements the log of a Delta Lake table: its actions and their
// replay, its commits and checkpoints, its types, statistics, paths and partition
// values, and deletion vectors. It opens no data file, and knows nothing of a
// Freshet database.
//
// The authority is PROTOCOL.md in github.com/delta-io/delta.
package delta

import (
	"fmt"
	"strings"

	"github.com/freshet-db/freshet/internal/base/errs"
)

// An Action is one line of a commit or one row of a checkpoint. At most one
// field is set; kinds that do not bear on a table's rows are left out.
type Action struct {
	Protocol *Protocol `json:"protocol,omitempty"`
	Metadata *Metadata `json:"metaData,omitempty"`
	Add      *Add      `json:"add,omitempty"`
	Remove   *Remove   `json:"remove,omitempty"`
	Txn      *Txn      `json:"txn,omitempty"`
}

// A Txn records how far an application has got.
type Txn struct {
	AppID       string `json:"appId"`
	Version     int64  `json:"version"`
	LastUpdated int64  `json:"lastUpdated,omitempty"`
}

// Protocol says what readers and writers must support.
type Protocol struct {
	MinReaderVersion int      `json:"minReaderVersion"`
	MinWriterVersion int      `json:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitzero"`
	WriterFeatures   []string `json:"writerFeatures,omitzero"`
}

// Metadata describes a table.
type Metadata struct {
	ID               string            `json:"id"`
	Name             string            `json:"name,omitempty"`
	Description      string            `json:"description,omitempty"`
	Format           Format            `json:"format"`
	SchemaString     string            `json:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns"`
	Configuration    map[string]string `json:"configuration"`
	CreatedTime      int64             `json:"createdTime,omitempty"`
}

// Format names the encoding of the data files.
type Format struct {
	Provider string            `json:"provider"`
	Options  map[string]string `json:"options"`
}

// Add makes a data file part of the table, less the rows of its deletion vector.
type Add struct {
	Path             string            `json:"path"`            // a URI; see Resolve
	PartitionValues  map[string]string `json:"partitionValues"` // empty means NULL
	Size             int64             `json:"size"`
	ModificationTime int64             `json:"modificationTime"`
	DataChange       bool              `json:"dataChange"`
	Stats            string            `json:"stats,omitempty"`
	Tags             map[string]string `json:"tags,omitempty"`
	DeletionVector   *DeletionVector   `json:"deletionVector,omitempty"`
}

// Remove cancels the Add with the same path and deletion vector.
type Remove struct {
	Path              string          `json:"path"`
	DeletionTimestamp int64           `json:"deletionTimestamp,omitempty"`
	DataChange        bool            `json:"dataChange"`
	DeletionVector    *DeletionVector `json:"deletionVector,omitempty"`
}

const (
	featureDeletionVectors = "deletionVectors"
	featureTimestampNTZ    = "timestampNtz"
	featureVacuumCheck     = "vacuumProtocolCheck"
)

func lacking(format string, args ...any) error {
	return errs.Invalid("the Delta table needs %s, which Freshet does not support", fmt.Sprintf(format, args...))
}

func (p *Protocol) checkReadable() error {
	if p.MinReaderVersion > 3 {
		return lacking("reader version %d", p.MinReaderVersion)
	}
	var unknown []string
	for _, feature := range p.ReaderFeatures {
		switch feature {
		case featureDeletionVectors, featureTimestampNTZ, featureVacuumCheck:
		case "columnMapping": // harmless until the metadata turns it on
		default:
			unknown = append(unknown, fmt.Sprintf("%q", feature))
		}
	}
	if len(unknown) > 0 {
		return lacking("the feature %s", strings.Join(unknown, " and "))
	}
	return nil
}

func (m *Metadata) checkReadable() error {
	if mode := m.Configuration["delta.columnMapping.mode"]; mode != "" && !strings.EqualFold(mode, "none") {
		return lacking(`the feature "columnMapping" (mode %q)`, mode)
	}
	if p := m.Format.Provider; p != "" && !strings.EqualFold(p, "parquet") {
		return lacking("the file format %q", p)
	}
	return nil
}
