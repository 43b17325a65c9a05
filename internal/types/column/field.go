package column

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// ValuerKey is in the metadata of a field that holds what a Go type's Value method
// gives. Its value names the Arrow type that the Go type has without the method.
const ValuerKey = "freshet:valuer"

// A UUID is stored as 16 bytes, and told from others by the name of its extension in
// the field's metadata. The package that defines the extension links all of Parquet.
const (
	ExtensionKey = "ARROW:extension:name"
	UUIDName     = "arrow.uuid"
)

// UUIDMetadata marks a field as a UUID.
var UUIDMetadata = arrow.NewMetadata([]string{ExtensionKey}, []string{UUIDName})

// IsUUID reports whether a field of a storage type holds UUIDs.
func IsUUID(f arrow.Field) bool {
	dt, ok := f.Type.(*arrow.FixedSizeBinaryType)
	name, _ := f.Metadata.GetValue(ExtensionKey)
	return ok && dt.ByteWidth == 16 && name == UUIDName
}

// Relabel gives data another type of the same layout, and copies no value.
func Relabel(d arrow.ArrayData, dt arrow.DataType) arrow.ArrayData {
	// Nested types can be equal and yet differ in the names and metadata of their fields.
	fields := childFields(dt)
	if fields == nil && arrow.TypeEqual(d.DataType(), dt) {
		return d
	}
	children := make([]arrow.ArrayData, len(fields))
	for i, f := range fields {
		children[i] = Relabel(d.Children()[i], f.Type)
	}
	return array.NewData(dt, d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}
