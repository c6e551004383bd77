package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// WholeRecord is the entry of Transform.ParseJSON that stands for no field, but for all of the record.
const WholeRecord = "."

// CSV says how format csv is spelled.
type CSV struct {
	Columns     []string `yaml:"columns" doc:"The names of the values in a row. Without it, the first line of each record must name them."`
	Delimiter   string   `yaml:"delimiter" default:"," doc:"The character between values. For a tab, write tab."`
	DecimalMark string   `yaml:"decimal_mark" doc:"The character before a number's fraction: a point or a comma. Without it, a number that could be read with either is refused, but for 1.000 where commas stand between values."`
}

// Transform changes a document's fields, in the order of its own.
type Transform struct {
	ParseJSON []string          `yaml:"parse_json" doc:"Fields that hold JSON as text. A dot stands for the whole record."`
	Explode   string            `yaml:"explode" doc:"A list that gives a row for each element, which takes the list's name."`
	Where     string            `yaml:"where" doc:"A condition. The rows for which it does not hold are left out."`
	Set       map[string]string `yaml:"set" doc:"Field: expression, for a field to add or replace."`
}

// IsSet reports whether the transform does anything.
func (t Transform) IsSet() bool {
	return len(t.ParseJSON) > 0 || t.Explode != "" || t.Where != "" || len(t.Set) > 0
}

// Rewritten returns the outermost fields that the transform parses, explodes or sets, or that hold those.
func (t Transform) Rewritten() (fields []string) {
	for _, path := range slices.Concat(t.ParseJSON, []string{t.Explode}, slices.Sorted(maps.Keys(t.Set))) {
		if outermost, _, _ := strings.Cut(path, "."); outermost != "" {
			fields = append(fields, outermost)
		}
	}

	return fields
}

// Route sends some rows to a table other than the sink's own.
type Route struct {
	Where     string    `yaml:"where" doc:"A condition. Without it, the route takes every row that reaches it."`
	Table     string    `yaml:"table" doc:"The table: in the same database or namespace, or for Parquet a folder under url. Give this or table_from."`
	TableFrom string    `yaml:"table_from" doc:"An expression that gives the table's name."`
	Transform Transform `yaml:"transform" doc:"Applied to the route's rows, after the pipeline's own."`
	// Load adds the pipeline's settings to Schema.
	Schema     *Schema          `yaml:"schema" doc:"Added to the pipeline's schema settings, for the route's tables."`
	ClickHouse *RouteClickHouse `yaml:"clickhouse" doc:"Replaces the pipeline's options for a table that sinkd creates."`
	Parquet    *RouteParquet    `yaml:"parquet" doc:"Replaces the pipeline's options for a folder."`
	Iceberg    *RouteIceberg    `yaml:"iceberg" doc:"Replaces the pipeline's options for an Iceberg table that sinkd creates."`
}

// RouteClickHouse is what a route can say of its ClickHouse tables.
type RouteClickHouse struct {
	Engine      string            `yaml:"engine" doc:"The ENGINE."`
	OrderBy     []string          `yaml:"order_by" doc:"The ORDER BY expressions."`
	PartitionBy string            `yaml:"partition_by" doc:"The PARTITION BY expression."`
	TTL         string            `yaml:"ttl" doc:"The TTL expression."`
	Settings    map[string]string `yaml:"settings" doc:"The SETTINGS."`
}

// RouteParquet is what a route can say of its folders.
type RouteParquet struct {
	PartitionBy []string `yaml:"partition_by" doc:"Hive-style directories."`
}

// RouteIceberg is what a route can say of its Iceberg tables.
type RouteIceberg struct {
	PartitionBy []string `yaml:"partition_by" doc:"Columns, or transforms of them."`
}

// HasTableOptions reports whether the route's tables are made otherwise than the sink's own.
func (r Route) HasTableOptions() bool {
	return r.ClickHouse != nil || r.Parquet != nil || r.Iceberg != nil
}

// Shapes reports whether a record can give anything but one row of its own fields in the sink's own table.
func (p Pipeline) Shapes() bool {
	return p.Split || p.Format == FormatCSV || p.Transform.IsSet() || len(p.Routes) > 0
}

// RouteOf returns the index of the route whose settings a routed table has, or -1 if no route leads to it.
func (p Pipeline) RouteOf(table string) int {
	if i := slices.IndexFunc(p.Routes, func(r Route) bool { return r.Table == table }); i >= 0 {
		return i
	}

	return slices.IndexFunc(p.Routes, func(r Route) bool { return r.TableFrom != "" })
}

// NamesOwnTable reports whether the configuration shows a name to be that of the sink's own table.
func (p Pipeline) NamesOwnTable(name string) bool {
	switch {
	case name == "":
		return false
	case p.ClickHouse != nil:
		return name == p.ClickHouse.Table || p.ClickHouse.Table == "" && slices.Contains(p.Topics, name)
	case p.Iceberg != nil:
		return name == p.Iceberg.Table[strings.LastIndex(p.Iceberg.Table, ".")+1:]
	default:
		return false
	}
}

// Along returns the pipeline with the settings of a route in place of its own.
func (p Pipeline) Along(r Route) Pipeline {
	if r.Schema != nil {
		p.Schema = *r.Schema
	}

	if own := r.ClickHouse; own != nil {
		c := *p.ClickHouse
		c.Engine, c.PartitionBy, c.TTL = cmp.Or(own.Engine, c.Engine), cmp.Or(own.PartitionBy, c.PartitionBy), cmp.Or(own.TTL, c.TTL)
		c.Settings = joinMaps(c.Settings, own.Settings)

		if own.OrderBy != nil {
			c.OrderBy = own.OrderBy
		}

		p.ClickHouse = &c
	}

	if r.Parquet != nil {
		files := *p.Parquet
		files.PartitionBy = r.Parquet.PartitionBy
		p.Parquet = &files
	}

	if r.Iceberg != nil {
		tables := *p.Iceberg
		tables.PartitionBy = r.Iceberg.PartitionBy
		p.Iceberg = &tables
	}

	return p
}

func joinMaps(base, added map[string]string) map[string]string {
	joined := map[string]string{}
	maps.Copy(joined, base)
	maps.Copy(joined, added)

	return joined
}

// maxTableName keeps a name within what a file's may be once ClickHouse has escaped it and added to it.
const maxTableName = 200

// CheckTableName refuses a name that could be taken for a path, a partition or a folder of sinkd's. It does not quote the name.
func CheckTableName(name string) error {
	escaped := 0

	for i, c := range name {
		isWord := unicode.IsLetter(c) || unicode.IsDigit(c)
		if !isWord && (i == 0 || !strings.ContainsRune("_-. ", c)) {
			return errors.New("is not a table's name; " +
				"that starts with a letter or a digit, and goes on with those, spaces, underscores, dashes and dots")
		}

		if c == '_' || isWord && c < utf8.RuneSelf {
			escaped++
		} else {
			escaped += len("%FF") * utf8.RuneLen(c)
		}
	}

	if escaped == 0 || escaped > maxTableName {
		return fmt.Errorf("is empty or too long; a table's name has up to %d ASCII letters, digits and underscores, or fewer others", maxTableName)
	}

	return nil
}
