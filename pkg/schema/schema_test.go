package schema_test

import (
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/schema"
)

func TestTypesAreSpelledAsTheyWereRead(t *testing.T) {
	for name, want := range map[string]string{
		"UInt256": "", "LowCardinality(Nullable(String))": "", "DateTime64(6, 'Asia/Tokyo')": "", "FixedString(3)": "",
		"Map(String, Array(Nullable(IPv6)))": "", "Tuple(Int8, Decimal(9, 2))": "", "JSON(max_dynamic_paths=8)": "",
		"AggregateFunction(sum, Int8)":           "",
		`Enum8('a,b' = 1, 'c)\'' = 2)`:           "",
		"Decimal64(4)":                           "Decimal(18, 4)",
		" Decimal( 18,4 ) ":                      "Decimal(18, 4)",
		"Enum('b' = 300, 'a' = -1)":              "Enum16('a' = -1, 'b' = 300)",
		"SimpleAggregateFunction(max, Int8)":     "Int8",
		"Nested(a Int8, `b c` Array(Date))":      "Array(Tuple(`a` Int8, `b c` Array(Date)))",
		"Tuple(\n  a DateTime('UTC'),\n b Bool)": "Tuple(`a` DateTime('UTC'), `b` Bool)",
		"Tuple(`x\\`\\n` Int8)":                  "Tuple(`x\\`\\x0A` Int8)",
	} {
		if want == "" {
			want = name
		}

		for _, spelling := range []string{name, want} {
			if got, err := schema.ParseType(spelling); err != nil || got.String() != want {
				t.Errorf("%q read as %s, %v; want %s", spelling, got, err, want)
			}
		}
	}
}

func TestMalformedTypesSayWhy(t *testing.T) {
	for name, want := range map[string]string{
		"": "not a type name", "Array(Int8": "not closed", "Array(Int8) x": "after the closing", "Decimal(99,2)": "precision",
		"Decimal(4,5)": "scale", "Map(String)": "key type", "Enum8('a)": "not closed", "Enum8('a'=200)": "-128", "DateTime64(12)": "precision",
		"Int8; DROP TABLE t": "not a type name", "FixedString(0)": "length", "Enum8()": "label",
	} {
		if _, err := schema.ParseType(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", name, err, want)
		}
	}
}

func TestFingerprintCoversEveryProperty(t *testing.T) {
	seen := map[uint64]int{}
	for i, change := range []func(*schema.Field){
		func(*schema.Field) {},
		func(f *schema.Field) { f.Name = "b" },
		func(f *schema.Field) { f.DefaultKind = schema.Alias },
		func(f *schema.Field) { f.Default = "1" },
		func(f *schema.Field) { f.Aliases = []string{"old"} },
		func(f *schema.Field) { f.Role = schema.RoleOffset },
		func(f *schema.Field) { f.Key = true },
		func(f *schema.Field) { f.Type.Nullable = true },
		func(f *schema.Field) { f.Type.Fields[0].Type.Content = schema.UTF8 },
		func(f *schema.Field) { f.Type.Fields[0].Type.FullRange = true },
		func(f *schema.Field) { f.Type.Fields[0].Type.Kind = schema.UUID },
	} {
		field := schema.Field{Name: "a", Type: schema.ArrayOf(schema.Type{Kind: schema.String})}
		change(&field)

		fingerprint := schema.New("t", []schema.Field{field}).Fingerprint()
		if earlier, ok := seen[fingerprint]; ok {
			t.Errorf("changes %d and %d have one fingerprint", earlier, i)
		}

		seen[fingerprint] = i
	}
}

func TestFind(t *testing.T) {
	fields := []schema.Field{{Name: "id"}, {Name: "ID"}, {Name: "town", Aliases: []string{"city"}}, {Name: "_offset", Role: schema.RoleOffset}}
	for name, want := range map[string]int{"id": 0, "ID": 1, "Id": -1, "TOWN": 2, "city": 2, "_OFFSET": -1, "none": -1} {
		if got := schema.Find(fields, name); got != want {
			t.Errorf("%s found %d, want %d", name, got, want)
		}
	}
}

func TestRolesGoToTheLongestName(t *testing.T) {
	columns := []schema.Field{{Name: "_offset"}, {Name: "__offset"}, {Name: "__topic"}, {Name: "_partition", DefaultKind: schema.Alias}}
	schema.AssignRoles(columns)

	for i, want := range []schema.Role{"", schema.RoleOffset, "", ""} {
		if columns[i].Role != want {
			t.Errorf("%s has the role %q, want %q", columns[i].Name, columns[i].Role, want)
		}
	}
}
