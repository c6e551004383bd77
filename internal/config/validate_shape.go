package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/shape/expr"
)

func (d *decoder) validateShaping(p *Pipeline, path string) {
	if p.Envelope == EnvelopeDebezium {
		d.validateShapingOfChanges(p, path)
	}

	if p.Split && p.Format == FormatAvro {
		d.add(path+".split", "does not work with format avro", "remove it; for a list within a record, use transform.explode")
	}

	d.validateCSV(p, path)
	d.validateTransform(p.Transform, path+".transform")

	for i := range p.Routes {
		d.validateRoute(p, i, element(path+".routes", i))
	}
}

func (d *decoder) validateShapingOfChanges(p *Pipeline, path string) {
	d.refuse(path, "does not work with change events", "remove it", "split")
	d.refuse(path, "does not work with change events", "give each table a pipeline of its own, with transform.where", "routes")

	if p.Mode != ModeHistory && p.CanMirror() {
		d.refuse(path+".transform", "does not work in a mirror, which has a row for each key", "set mode: history, or remove it", "explode")
	}

	if i := slices.Index(p.Transform.ParseJSON, WholeRecord); i >= 0 {
		d.add(element(path+".transform.parse_json", i), "does not work with change events", "list the fields of the row that hold JSON")
	}

	if p.Format == FormatCSV || p.Format == FormatText {
		d.add(path+".format", string(p.Format)+" cannot hold change events", "set format to json, avro or protobuf")
	}
}

func (d *decoder) validateCSV(p *Pipeline, path string) {
	if p.Format != FormatCSV {
		d.refuse(path, "is only used by format csv", "set format: csv, or remove it", "csv")
		return
	}

	if p.CSV.Delimiter == "tab" || p.CSV.Delimiter == `\t` {
		p.CSV.Delimiter = "\t"
	}

	if len(p.CSV.Delimiter) != 1 || strings.ContainsAny(p.CSV.Delimiter, "\"\r\n") {
		d.add(path+".csv.delimiter", fmt.Sprintf("%q cannot stand between values", p.CSV.Delimiter), `write one ASCII character, such as ";", or tab`)
	}

	if mark := p.CSV.DecimalMark; mark != "" && mark != "." && mark != "," {
		d.add(path+".csv.decimal_mark", fmt.Sprintf("%q is not a decimal mark", mark), `write "." or ","`)
	}

	// Some exports quote every value, also those that are missing.
	if !slices.Contains(p.Schema.NullValues, "") {
		p.Schema.NullValues = append(p.Schema.NullValues, "")
	}

	if len(p.CSV.Columns) == 0 && !p.Split {
		d.add(path+".format", "csv needs names for its values", "add csv.columns, or split: true if each record starts with a header line")
	}

	for i, column := range p.CSV.Columns {
		if slices.Index(p.CSV.Columns, column) < i {
			d.add(element(path+".csv.columns", i), fmt.Sprintf("%q is listed twice", column), "rename one")
		}
	}
}

func (d *decoder) validateTransform(t Transform, path string) {
	for i, field := range t.ParseJSON {
		if field != WholeRecord {
			d.validateFieldPath(field, element(path+".parse_json", i))
		}
	}

	if t.Explode != "" {
		d.validateFieldPath(t.Explode, path+".explode")
	}

	d.validateExpression(t.Where, path+".where")

	for _, field := range slices.Sorted(maps.Keys(t.Set)) {
		at := child(path+".set", field)
		d.validateFieldPath(field, at)
		d.validateExpression(t.Set[field], at)

		if t.Set[field] == "" {
			d.add(at, "is empty", `write an expression; empty text is "''"`)
		}
	}
}

func (d *decoder) validateFieldPath(field, path string) {
	if slices.Contains(strings.Split(field, "."), "") {
		d.add(path, fmt.Sprintf("%q is not a field's path", field), "join names with single dots, as in user.email")
	}
}

func (d *decoder) validateExpression(text, path string) {
	if text == "" {
		return
	}

	_, err := expr.Compile(text)

	mistake, ok := errors.AsType[*expr.Error](err)
	if !ok {
		return
	}

	if meant := Nearest(mistake.UnknownFunction, expr.Functions()); mistake.UnknownFunction != "" && meant != "" {
		mistake.Remedy = fmt.Sprintf("did you mean %s?", meant)
	}

	d.add(path, fmt.Sprintf("at character %d, %s", mistake.Place, mistake.Cause), mistake.Remedy)
}

func (d *decoder) validateRoute(p *Pipeline, i int, path string) {
	r := &p.Routes[i]

	d.validateExpression(r.Where, path+".where")
	d.validateExpression(r.TableFrom, path+".table_from")
	d.validateTransform(r.Transform, path+".transform")

	if (r.Table == "") == (r.TableFrom == "") {
		d.add(path, "needs one table", "give it either table or table_from")
	} else if err := CheckTableName(r.Table); r.Table != "" && err != nil {
		d.addError(path+".table", err, "")
	}

	if i > 0 && p.Routes[i-1].Where == "" {
		d.add(path, "is never reached, as the route before it takes every row", "give that one a where, or put it last")
	}

	if p.ClickHouse == nil {
		d.refuse(path, "is not the pipeline's sink", "remove it", "clickhouse")
	}

	if p.Parquet == nil {
		d.refuse(path, "is not the pipeline's sink", "remove it", "parquet")
	}

	if p.Iceberg == nil {
		d.refuse(path, "is not the pipeline's sink", "remove it", "iceberg")
	}

	if r.Schema != nil {
		d.refuse(path+".schema", "says how records are read, which is before they are routed", "move it to the pipeline", "file", "message")
		d.validateSchema(p, *r.Schema, path+".schema")
		r.Schema = d.addSchema(p.Schema, *r.Schema, path+".schema")

		// Two sets of keys that are each sound may contradict each other.
		if len(d.problems) == 0 {
			d.validateSchema(p, *r.Schema, path+".schema")
		}
	}

	first := p.Routes[p.RouteOf(r.Table)]
	if !reflect.DeepEqual(first.settings(), r.settings()) {
		d.add(path, "may share a table with an earlier route, and has other settings for it", "give both the same schema and table options")
	}

	if p.NamesOwnTable(r.Table) && r.settings() != (routeSettings{}) {
		d.add(path, "has settings for the sink's own table", "move them to the pipeline")
	}
}

// routeSettings are those that belong to a route's table, whichever route leads there.
type routeSettings struct {
	schema     *Schema
	clickHouse *RouteClickHouse
	parquet    *RouteParquet
	iceberg    *RouteIceberg
}

func (r Route) settings() routeSettings {
	return routeSettings{r.Schema, r.ClickHouse, r.Parquet, r.Iceberg}
}

// addSchema appends lists and joins maps, so that a route cannot bring back by oversight a field that the pipeline excludes.
func (d *decoder) addSchema(base, own Schema, path string) *Schema {
	for _, k := range keysOf(reflect.TypeFor[Schema]()) {
		if !d.has(child(path, k.name)) {
			continue
		}

		given := reflect.ValueOf(own).Field(k.index)

		switch field := reflect.ValueOf(&base).Elem().Field(k.index).Addr().Interface().(type) {
		case *[]string:
			added, _ := reflect.TypeAssert[[]string](given)
			*field = slices.Concat(*field, added)
		case *map[string]string:
			added, _ := reflect.TypeAssert[map[string]string](given)
			*field = joinMaps(*field, added)
		default:
			reflect.ValueOf(field).Elem().Set(given)
		}
	}

	return &base
}
