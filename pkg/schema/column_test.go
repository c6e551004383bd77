package schema_test

import (
	"strings"
	"testing"

	"github.com/sinkd/sinkd/pkg/schema"
)

func TestAColumnMayHaveADefaultAndACodec(t *testing.T) {
	for definition, want := range map[string]string{
		"Int8":                                 "Int8||",
		"DateTime64(3) CODEC(Delta,  ZSTD(1))": "DateTime64(3)||Delta, ZSTD(1)",
		"String default 'a CODEC(b)' codec (LZ4)":       "String|'a CODEC(b)'|LZ4",
		"Tuple(a Int8, codec Int8) DEFAULT (1, codecs)": "Tuple(`a` Int8, `codec` Int8)|(1, codecs)|",
		"Int8 DEFAULT": "", "Int8 CODEC ZSTD": "", "Int8 CODEC(ZSTD) TTL at": "", "Int8 DEFAULT 1 DEFAULT 2": "", "Int8 MATERIALIZED 1": "",
	} {
		field, err := schema.ParseColumn(definition)

		got := strings.Join([]string{field.Type.String(), field.Default, field.Codec}, "|")
		if (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s gave %s, %v; want %s", definition, got, err, want)
		}
	}
}
