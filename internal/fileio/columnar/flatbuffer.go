package columnar

import (
	"encoding/binary"
	"errors"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/freshet-db/freshet/internal/limits"
)

// Slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	messageHeaderType, messageHeader, messageBodyLength, messageMetadata = 1, 2, 3, 4
	schemaFields, schemaMetadata                                         = 1, 2
	fieldTypeID, fieldType, fieldChildren, fieldMetadata                 = 2, 3, 5, 6
	batchNodes, batchBuffers, batchVariadicCounts                        = 1, 2, 4
	footerSchema, footerDictionaries, footerBatches, footerMetadata      = 1, 2, 3, 4
	dictionaryData, unionTypeIDs                                         = 1, 1

	headerSchema, headerDictionary, headerBatch = 1, 2, 3
	typeUnion                                   = 14
)

var errMetadata = errors.New("its metadata is inconsistent")

// table is a flatbuffer table. Its methods panic on an offset out of bounds.
type table struct{ flatbuffers.Table }

func root(b []byte) table {
	return table{flatbuffers.Table{Bytes: b[:len(b):len(b)], Pos: flatbuffers.GetUOffsetT(b)}}
}

func slot(i int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*i) }

func (t table) at(pos flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pos)}}
}

func (t table) child(i int) table {
	offset := t.Offset(slot(i))
	if offset == 0 {
		panic(errMetadata)
	}
	return t.at(t.Pos + flatbuffers.UOffsetT(offset))
}

// vector returns where a vector starts and its length, which is known to fit in the buffer.
func (t table) vector(i, width int) (start flatbuffers.UOffsetT, n int) {
	offset := flatbuffers.UOffsetT(t.Offset(slot(i)))
	if offset == 0 {
		return 0, 0
	}
	start, n = t.Vector(offset), t.VectorLen(offset)
	if int(start)+n*width > len(t.Bytes) {
		panic(errMetadata)
	}
	return start, n
}

// checkMessage vouches for every count in a message that arrow-go allocates by, and returns the body's length.
func checkMessage(meta []byte) int64 {
	message := root(meta)
	message.vector(messageMetadata, 4)
	switch message.GetByteSlot(slot(messageHeaderType), 0) {
	case headerSchema:
		checkSchema(message.child(messageHeader))
	case headerDictionary:
		checkBatch(message.child(messageHeader).child(dictionaryData))
	case headerBatch:
		checkBatch(message.child(messageHeader))
	default:
		panic(errMetadata)
	}
	return message.GetInt64Slot(slot(messageBodyLength), 0)
}

func checkSchema(schema table) {
	budget := len(schema.Bytes) / 4 // offsets may point at one field many times
	var check func(t table, children, metadata, depth int)
	check = func(t table, children, metadata, depth int) {
		_, pairs := t.vector(metadata, 4)
		start, n := t.vector(children, 4)
		if budget -= n + pairs; budget < 0 || depth > 2*limits.Nesting+1 { // a map takes two levels
			panic("its schema is too deeply nested, or inconsistent")
		}
		for i := range flatbuffers.UOffsetT(n) {
			field := t.at(start + 4*i)
			if field.GetByteSlot(slot(fieldTypeID), 0) == typeUnion {
				field.child(fieldType).vector(unionTypeIDs, 4)
			}
			check(field, fieldChildren, fieldMetadata, depth+1)
		}
	}
	check(schema, schemaFields, schemaMetadata, 0)
}

func checkBatch(batch table) {
	batch.vector(batchNodes, 16)
	_, buffers := batch.vector(batchBuffers, 16)
	start, n := batch.vector(batchVariadicCounts, 8)
	for i := range n {
		if binary.LittleEndian.Uint64(batch.Bytes[int(start)+8*i:]) > uint64(buffers) {
			panic(errMetadata)
		}
	}
}
