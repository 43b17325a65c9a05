package pqfile

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/thrift/lib/go/thrift"
)

// ReadFooter returns the metadata of a file, in a form that arrow-go reads as
// the Parquet format prescribes. Like arrow-go, it may panic on damage.
func ReadFooter(src *io.SectionReader) (*metadata.FileMetaData, error) {
	data, err := footerBytes(src)
	if err != nil {
		return nil, err
	}
	// metadata.NewFileMetaData would build the schema before it is mended.
	meta := new(metadata.FileMetaData)
	allocate(&meta.FileMetaData)
	protocol := thrift.NewTCompactProtocolConf(&thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}, nil)
	if err := meta.Read(context.Background(), protocol); err != nil {
		return nil, err
	}
	dropUnknownTypes(meta)
	mendOldLists(meta)
	root, err := schema.FromParquet(meta.GetSchema())
	if err != nil {
		return nil, err
	}
	meta.Schema = schema.NewSchema(root.(*schema.GroupNode))
	meta.WriterVersion() // its first call writes to meta
	return meta, checkGroups(meta, src.Size())
}

// allocate is new for a type that arrow-go does not let others name.
func allocate[T any](p **T) { *p = new(T) }

// footerBytes returns what precedes the length and the magic that end a file.
func footerBytes(src *io.SectionReader) ([]byte, error) {
	var tail [8]byte
	end := src.Size() - int64(len(tail))
	if end <= 0 {
		return nil, errors.New("it is too short")
	}
	if _, err := src.ReadAt(tail[:], end); err != nil {
		return nil, err
	}
	switch size, magic := int64(binary.LittleEndian.Uint32(tail[:])), string(tail[4:]); {
	case magic == "PARE":
		return nil, errors.New("it is encrypted")
	case magic != "PAR1":
		return nil, errors.New("it does not end in Parquet's magic bytes")
	case size > end:
		return nil, errors.New("its footer is larger than the file")
	default:
		data := make([]byte, size)
		_, err := src.ReadAt(data, end-size)
		return data, err
	}
}

// dropUnknownTypes lets a column whose logical type is newer than arrow-go be
// read as the values that it stores.
func dropUnknownTypes(meta *metadata.FileMetaData) {
	for _, node := range meta.GetSchema() {
		if node.LogicalType != nil && node.LogicalType.CountSetFieldsLogicalType() == 0 {
			node.LogicalType = nil
		}
	}
}

// mendOldLists gives three levels to each list of two whose elements are lists
// too, where arrow-go would see a struct between the two. The values have the same
// levels in both forms:
//
//	group a (LIST) {                         group a (LIST) {
//	  repeated group b (LIST) {                repeated group list {
//	    repeated int32 c                         required group b (LIST) {
//	                                               repeated int32 c
func mendOldLists(meta *metadata.FileMetaData) {
	nodes := meta.GetSchema() // each group is followed by its fields
	isList := func(i int) bool {
		n := nodes[i]
		return n.GetNumChildren() == 1 && (n.IsSetLogicalType() && n.LogicalType.IsSetLIST() ||
			n.IsSetConvertedType() && schema.ConvertedType(*n.ConvertedType) == schema.ConvertedTypes.List)
	}
	for i := 0; i+1 < len(nodes); i++ {
		if !isList(i) || !isList(i+1) || parquet.Repetition(nodes[i+1].GetRepetitionType()) != parquet.Repetitions.Repeated {
			continue
		}
		middle := *nodes[i+1]
		middle.Name, middle.LogicalType, middle.ConvertedType, middle.FieldID = "list", nil, nil, nil
		allocate(&nodes[i+1].RepetitionType) // zero means required
		nodes = slices.Insert(nodes, i+1, &middle)
	}
	meta.FileMetaData.Schema = nodes
}

func checkGroups(meta *metadata.FileMetaData, fileSize int64) error {
	for _, group := range meta.RowGroups {
		if group.NumRows < 0 || len(group.Columns) != meta.Schema.NumColumns() {
			return errors.New("a row group does not fit the schema")
		}
		for _, c := range group.Columns {
			if c.MetaData == nil {
				return errors.New("a column is encrypted or has no metadata")
			}
			if size := c.MetaData.TotalCompressedSize; size < 0 || size > fileSize {
				return errors.New("a column is larger than the file")
			}
		}
	}
	return nil
}

// chunkBounds returns where the pages of a leaf lie in a row group. The end allows
// for early writers, which left the dictionary's header out of a chunk's size.
func chunkBounds(meta *metadata.FileMetaData, group, leaf int, fileSize int64) (start, end int64) {
	c := meta.RowGroups[group].Columns[leaf].MetaData
	start = c.DataPageOffset
	if at := c.GetDictionaryPageOffset(); at > 0 && at < start {
		start = at
	}
	return start, min(start+c.TotalCompressedSize+100, fileSize)
}
