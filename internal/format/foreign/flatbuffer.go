package foreign

import (
	"encoding/binary"
	"errors"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/freshet-db/freshet/internal/base/limits"
)

// Slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	messageHeaderType, messageHeader, messageBodyLength, messageMetadata  = 1, 2, 3, 4
	schemaFields, schemaMetadata                                          = 1, 2
	fieldTypeID, fieldType, fieldDictionary, fieldChildren, fieldMetadata = 2, 3, 4, 5, 6
	batchNodes, batchBuffers, batchVariadicCounts                         = 1, 2, 4
	footerSchema, footerDictionaries, footerBatches, footerMetadata       = 1, 2, 3, 4
	dictionaryID, dictionaryData, unionTypeIDs                            = 0, 1, 1

	headerSchema, headerDictionary, headerBatch = 1, 2, 3
	typeUnion, typeBinaryView, typeStringView   = 14, 23, 24
)

// ErrMetadata says that the sizes or counts of some input contradict each other.
var ErrMetadata = errors.New("its metadata is inconsistent")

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
		panic(ErrMetadata)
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
		panic(ErrMetadata)
	}
	return start, n
}

// checker vouches for every count in a message that arrow-go allocates by.
type checker struct {
	// views counts the view arrays of a batch. arrow-go reads a number of buffers for each, even past the
	// end of their vector.
	views map[batchKind]int
}

// batchKind is a record batch, or the batch of one dictionary.
type batchKind struct {
	dictionary bool
	id         int64
}

// message returns the type of a message and the length of its body.
func (c *checker) message(meta []byte) (header byte, body int64) {
	message := root(meta)
	message.vector(messageMetadata, 4)
	switch header = message.GetByteSlot(slot(messageHeaderType), 0); header {
	case headerSchema:
		c.schema(message.child(messageHeader))
	case headerDictionary:
		dictionary := message.child(messageHeader)
		c.batch(dictionary.child(dictionaryData), batchKind{true, dictionary.GetInt64Slot(slot(dictionaryID), 0)})
	case headerBatch:
		c.batch(message.child(messageHeader), batchKind{})
	default:
		panic(ErrMetadata)
	}
	return header, message.GetInt64Slot(slot(messageBodyLength), 0)
}

func (c *checker) schema(schema table) {
	c.views = map[batchKind]int{}
	budget := len(schema.Bytes) / 4 // offsets may point at one field many times
	var check func(t table, children, metadata, depth int) (views int)
	check = func(t table, children, metadata, depth int) (views int) {
		_, pairs := t.vector(metadata, 4)
		start, n := t.vector(children, 4)
		if budget -= n + pairs; budget < 0 || depth > 2*limits.Nesting+1 { // a map takes two levels
			panic("its schema is too deeply nested, or inconsistent")
		}
		for i := range flatbuffers.UOffsetT(n) {
			field := t.at(start + 4*i)
			within := check(field, fieldChildren, fieldMetadata, depth+1)
			switch field.GetByteSlot(slot(fieldTypeID), 0) {
			case typeUnion:
				field.child(fieldType).vector(unionTypeIDs, 4)
			case typeBinaryView, typeStringView:
				within++
			}
			if field.Offset(slot(fieldDictionary)) == 0 {
				views += within
				continue
			}
			encoding := field.child(fieldDictionary)
			kind := batchKind{true, encoding.GetInt64Slot(slot(dictionaryID), 0)}
			c.views[kind] = max(c.views[kind], within)
		}
		return views
	}
	c.views[batchKind{}] = check(schema, schemaFields, schemaMetadata, 0)
}

func (c *checker) batch(batch table, kind batchKind) {
	batch.vector(batchNodes, 16)
	_, buffers := batch.vector(batchBuffers, 16)
	start, n := batch.vector(batchVariadicCounts, 8)
	if n < c.views[kind] {
		panic(ErrMetadata)
	}
	for i := range n {
		if binary.LittleEndian.Uint64(batch.Bytes[int(start)+8*i:]) > uint64(buffers) {
			panic(ErrMetadata)
		}
	}
}
