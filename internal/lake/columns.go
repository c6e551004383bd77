package lake

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/pkg/schema"
)

// ColumnsKey is the key, in a Parquet file's metadata, of its encoded Columns.
const ColumnsKey = "sinkd.columns"

const (
	columnsVersion = 1
	// portableVersion keeps releases that lack the portable form from adding other types to such a folder.
	portableVersion = 2
)

// ErrNewerFormat marks something that a later release stored.
var ErrNewerFormat = errors.New("it was written by a newer sinkd")

// Columns is what a Parquet schema cannot say about a table's columns.
type Columns struct {
	Fields []schema.Field
	// Includes names the schema files that this one takes the place of.
	Includes []string
	// StoredAs has, by column, the name in a data file of each that is there under another.
	StoredAs map[string]string
	// Portable is set in the schema files of a folder that has the portable form.
	Portable bool
}

type storedColumns struct {
	Version  int               `json:"version"`
	Columns  []storedField     `json:"columns"`
	Includes []string          `json:"includes,omitempty"`
	StoredAs map[string]string `json:"stored_as,omitempty"`
	Portable bool              `json:"portable,omitempty"`
}

// A storedField leaves out what Storable implies. A nested type is named without its parts.
type storedField struct {
	Name    string        `json:"name,omitempty"`
	Type    string        `json:"type"`
	Binary  bool          `json:"binary,omitempty"`
	Fields  []storedField `json:"fields,omitempty"`
	Aliases []string      `json:"aliases,omitempty"`
	Role    schema.Role   `json:"role,omitempty"`
	Key     bool          `json:"key,omitempty"`
}

var nestedKinds = map[string]schema.Kind{"Array": schema.Array, "Map": schema.Map, "Tuple": schema.Tuple}

// InFolders returns the columns of files that lie in folders of these names. A column with a
// folder's name takes leading underscores, since readers fail on a name that has two types.
func InFolders(fields []schema.Field, folders []string) Columns {
	c, taken := Columns{Fields: fields, StoredAs: map[string]string{}}, map[string]bool{}
	for _, f := range fields {
		taken[strings.ToLower(f.Name)] = true // some readers ignore case
	}

	for _, f := range fields {
		if slices.Contains(folders, f.Name) {
			name := f.Name
			for taken[strings.ToLower(name)] {
				name = "_" + name
			}

			c.StoredAs[f.Name] = name
		}
	}

	return c
}

// ColumnOf returns the name of the column that a data file's field holds.
func (c Columns) ColumnOf(field string) string {
	for column, name := range c.StoredAs {
		if name == field {
			return column
		}
	}

	return field
}

// Encode returns the stored form of columns whose types are storable.
func (c Columns) Encode() []byte {
	stored := storedColumns{Version: columnsVersion, Columns: storeFields(c.Fields), Includes: c.Includes, StoredAs: c.StoredAs}
	if c.Portable {
		stored.Version, stored.Portable = portableVersion, true
	}

	return mustMarshal(stored)
}

func mustMarshal[T any](v T) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // the stored forms hold only text and finite numbers
	}

	return data
}

func storeFields(fields []schema.Field) []storedField {
	stored := make([]storedField, len(fields))
	for i, f := range fields {
		bare := f.Type
		bare.Nullable, bare.Fields = false, nil

		stored[i] = storedField{
			Name: f.Name, Type: bare.String(), Binary: bare.Content == schema.Binary,
			Fields: storeFields(f.Type.Fields), Aliases: f.Aliases, Role: f.Role, Key: f.Key,
		}

		if bare.Kind == schema.Tuple {
			stored[i].Type = "Tuple"
		}
	}

	return stored
}

// DecodeColumns reads what Encode returned.
func DecodeColumns(data []byte) (Columns, error) {
	var stored storedColumns
	if err := unmarshal(data, portableVersion, &stored); err != nil {
		return Columns{}, err
	}

	fields, err := loadFields(stored.Columns)
	for i := range fields {
		fields[i] = StorableField(fields[i])
	}

	return Columns{Fields: fields, Includes: stored.Includes, StoredAs: stored.StoredAs, Portable: stored.Portable}, err
}

// unmarshal looks at the version first, because a later one may give a key another shape.
func unmarshal[T any](data []byte, newest int, into *T) error {
	var head struct {
		Version int `json:"version"`
	}

	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return err
	case head.Version < 1:
		return errors.New("it has no version")
	case head.Version > newest:
		return fmt.Errorf("%w (format %d)", ErrNewerFormat, head.Version)
	}

	return json.Unmarshal(data, into)
}

func loadFields(stored []storedField) (fields []schema.Field, err error) {
	for _, s := range stored {
		t := schema.Type{Kind: nestedKinds[s.Type]}
		if t.Kind == schema.Nothing {
			t, err = schema.ParseType(s.Type)
		} else {
			t.Fields, err = loadFields(s.Fields)
		}

		if err != nil {
			return nil, err
		}

		if t.Kind == schema.Unsupported || t.Kind == schema.Array && len(t.Fields) != 1 || t.Kind == schema.Map && len(t.Fields) != 2 {
			return nil, fmt.Errorf("column %q has the unknown or incomplete type %s", s.Name, s.Type)
		}

		if s.Binary {
			t.Content = schema.Binary
		}

		fields = append(fields, schema.Field{Name: s.Name, Type: t, Aliases: s.Aliases, Role: s.Role, Key: s.Key})
	}

	return fields, nil
}
