package schema

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/freshet-db/freshet/internal/base/errs"
	"github.com/freshet-db/freshet/internal/base/limits"
	"github.com/freshet-db/freshet/internal/types/column"
)

// Extensions are matched by name, since the package that defines them links
// all of Parquet.
const (
	extensionMetadata = "ARROW:extension:metadata"
	jsonExtension     = "arrow.json"
)

// maxScale bounds the zeros that it takes to print a decimal.
const maxScale = 127

// StorageType returns the type in which a table stores values of dt: the values
// of a dictionary, the plain form of a view, the bytes of a UUID and the text
// of JSON, at any depth. It refuses a type that no table can store.
func StorageType(dt arrow.DataType) (arrow.DataType, error) {
	f, err := storageField(arrow.Field{Type: dt}, 0)
	if err != nil {
		return nil, errs.Invalid("%w", err)
	}
	return f.Type, nil
}

// storageField is StorageType for a field. It also marks a UUID in the metadata, and sorts
// the metadata by key, so that equal fields are stored alike.
func storageField(f arrow.Field, depth int) (arrow.Field, error) {
	if depth > limits.Nesting {
		return f, errNesting
	}
	extension, _ := f.Metadata.GetValue(column.ExtensionKey)
	for unwrapped := false; !unwrapped; {
		switch dt := f.Type.(type) {
		case nil:
			return f, errors.New("the type is missing")
		case *arrow.DictionaryType:
			f.Type = dt.ValueType
		case arrow.ExtensionType:
			f.Type, extension = dt.StorageType(), dt.ExtensionName()
		default:
			unwrapped = true
		}
	}
	var err error
	if f.Metadata, err = storageMetadata(f, extension); err != nil {
		return f, err
	}
	if nested, ok := f.Type.(arrow.NestedType); ok {
		f.Type, err = storageNested(nested, depth)
	} else {
		f.Type, err = storageScalar(f.Type)
	}
	if err != nil {
		return f, err
	}
	if nullSize(f.Type) > limits.RowBytes {
		return f, fmt.Errorf("one value of %s is over the limit of %d bytes", f.Type, limits.RowBytes)
	}
	f.Nullable = f.Nullable || f.Type.ID() == arrow.NULL
	return f, nil
}

var errNesting = fmt.Errorf("the type is nested beyond the limit of %d levels", limits.Nesting)

func storageMetadata(f arrow.Field, extension string) (arrow.Metadata, error) {
	pairs := f.Metadata.ToMap()
	delete(pairs, column.ExtensionKey)
	delete(pairs, extensionMetadata)
	switch fixed, _ := f.Type.(*arrow.FixedSizeBinaryType); {
	case extension == column.UUIDName && fixed != nil && fixed.ByteWidth == 16:
		pairs[column.ExtensionKey] = column.UUIDName
	case extension == "", extension == jsonExtension && isString(f.Type.ID()):
	default:
		return f.Metadata, fmt.Errorf("the extension type %q over %s is not supported", extension, f.Type)
	}
	for k, v := range pairs {
		if !utf8.ValidString(k) || !utf8.ValidString(v) {
			return f.Metadata, fmt.Errorf("the metadata %q is not valid UTF-8", k)
		}
	}
	if len(pairs) == 0 {
		return arrow.Metadata{}, nil
	}
	return arrow.MetadataFrom(pairs), nil
}

func storageScalar(dt arrow.DataType) (arrow.DataType, error) {
	valid := true
	switch dt := dt.(type) {
	case *arrow.StringViewType:
		return arrow.BinaryTypes.String, nil
	case *arrow.BinaryViewType:
		return arrow.BinaryTypes.Binary, nil
	case *arrow.FixedSizeBinaryType:
		valid = dt.ByteWidth > 0 && dt.ByteWidth <= limits.RowBytes
	case arrow.DecimalType:
		_, err := arrow.NewDecimalType(dt.ID(), dt.GetPrecision(), dt.GetScale())
		valid = err == nil && -maxScale <= dt.GetScale() && dt.GetScale() <= maxScale
	case arrow.TemporalWithUnit:
		unit := dt.TimeUnit()
		if unit < arrow.Second || unit > arrow.Nanosecond {
			return nil, fmt.Errorf("%s has the unknown unit %d", dt.Name(), unit)
		}
		switch dt := dt.(type) {
		case *arrow.Time32Type:
			valid = unit <= arrow.Millisecond
		case *arrow.Time64Type:
			valid = unit >= arrow.Microsecond
		case *arrow.TimestampType:
			valid = utf8.ValidString(dt.TimeZone)
		}
	default:
		valid = plainNames[dt.ID()] != ""
	}
	if !valid {
		return nil, fmt.Errorf("the type %s is not supported", dt)
	}
	// The caller can still change the fields of its own.
	return parseType(spell(dt), nil), nil
}

func storageNested(dt arrow.NestedType, depth int) (arrow.DataType, error) {
	if !isList(dt.ID()) && dt.ID() != arrow.STRUCT && dt.ID() != arrow.MAP {
		return nil, fmt.Errorf("the type %s is not supported", dt.Name())
	}
	children := childrenOf(dt)
	if len(children) > limits.Columns {
		return nil, fmt.Errorf("a struct of %d fields is over the limit of %d", len(children), limits.Columns)
	}
	names := make(map[string]bool, len(children))
	for i, child := range children {
		var err error
		if children[i], err = storageField(child, depth+1); err != nil {
			return nil, err
		}
		if !utf8.ValidString(child.Name) {
			return nil, fmt.Errorf("the field name %q is not valid UTF-8", child.Name)
		}
		if names[child.Name] && dt.ID() == arrow.STRUCT {
			return nil, fmt.Errorf("a struct with two fields named %q is not supported", child.Name)
		}
		names[child.Name] = true
	}
	switch dt := dt.(type) {
	case *arrow.StructType:
		return arrow.StructOf(children...), nil
	case *arrow.MapType:
		return mapOf(children[0], children[1], dt.KeysSorted)
	case *arrow.FixedSizeListType:
		if dt.Len() == 0 {
			return nil, errors.New("a fixed_size_list of no elements is not supported")
		}
		return arrow.FixedSizeListOfField(dt.Len(), children[0]), nil
	case *arrow.LargeListType, *arrow.LargeListViewType:
		return arrow.LargeListOfField(children[0]), nil
	}
	return arrow.ListOfField(children[0]), nil
}

// childrenOf returns the key and the value of a map, and the fields of any
// other nested type.
func childrenOf(dt arrow.DataType) []arrow.Field {
	switch dt := dt.(type) {
	case *arrow.MapType:
		return []arrow.Field{dt.KeyField(), dt.ItemField()}
	case arrow.NestedType:
		return dt.Fields()
	}
	return nil
}

func mapOf(key, value arrow.Field, sorted bool) (arrow.DataType, error) {
	if key.Nullable {
		return nil, errors.New("a map whose keys may be NULL is not supported")
	}
	dt := arrow.MapOfFields(key, value)
	dt.KeysSorted = sorted
	return dt, nil
}

// nullSize returns the bytes that a NULL of a storage type counts for against
// the limits. Every value counts for at least one, so that the limits on bytes
// bound the number of values too.
func nullSize(dt arrow.DataType) int {
	size := 0
	switch dt := dt.(type) {
	case *arrow.FixedSizeListType:
		size = int(dt.Len()) * nullSize(dt.Elem())
	case *arrow.StructType:
		for i := range dt.NumFields() {
			size += nullSize(dt.Field(i).Type)
		}
	default:
		size = column.NullSize(dt)
	}
	return max(size, 1)
}

func isString(id arrow.Type) bool {
	return id == arrow.STRING || id == arrow.LARGE_STRING || id == arrow.STRING_VIEW
}

func isBinary(id arrow.Type) bool {
	return id == arrow.BINARY || id == arrow.LARGE_BINARY || id == arrow.BINARY_VIEW
}

func isList(id arrow.Type) bool {
	return id == arrow.LIST || id == arrow.LARGE_LIST || id == arrow.FIXED_SIZE_LIST ||
		id == arrow.LIST_VIEW || id == arrow.LARGE_LIST_VIEW
}
