package connector

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
)

// transforms is what a chain of Connect's transforms comes to. Columns go by their names at the end of the chain.
type transforms struct {
	// sources maps a renamed column to its field in the record.
	sources           map[string]string
	types, epochUnits map[string]string
	// inserted maps a field that the record lacks to the expression that gives it.
	inserted  map[string]string
	excluded  []string
	keyColumn string
	debezium  bool
	routers   []router
}

// router renames the topics that it matches.
type router struct {
	matcher     *regexp.Regexp
	replacement string
}

// step is one transform of the chain.
type step struct {
	*Connector
	key string
}

func (s step) option(names ...string) string {
	for _, name := range names {
		if value := s.take(s.key + "." + name); value != "" {
			return value
		}
	}

	return ""
}

func (s step) list(names ...string) []string { return splitList(s.option(names...), ",") }

// giveUp makes one note for the transform and all its options.
func (s step) giveUp(remedy string) {
	for key := range s.settings {
		if strings.HasPrefix(key, s.key+".") {
			s.take(key)
		}
	}

	s.note(s.key, lastSegment(s.option("type"))+" is not carried over, so rows will differ; "+remedy)
}

func (c *Connector) readTransforms() *transforms {
	t := &transforms{sources: map[string]string{}, types: map[string]string{}, epochUnits: map[string]string{}, inserted: map[string]string{}}
	for _, name := range c.takeList("transforms") {
		t.apply(step{c, "transforms." + name})
	}

	return t
}

func (t *transforms) apply(s step) {
	kind := lastSegment(s.option("type"))
	if predicate := s.option("predicate"); predicate != "" {
		dropsTombstones := lastSegment(s.settings["predicates."+predicate+".type"]) == "RecordIsTombstone" && !isTrue(s.option("negate"))
		if kind != "Filter" || !dropsTombstones {
			s.giveUp("sinkd has no such predicate")
			return
		}

		s.take("predicates")
		s.take("predicates." + predicate + ".type")

		return // sinkd skips tombstones
	}

	switch kind {
	case "ReplaceField$Value":
		t.replaceFields(s)
	case "MaskField$Value":
		t.exclude(s.list("fields"))
		s.option("replacement")
		s.note(s.key, "the masked fields are left out, so their columns get the default and not the mask")
	case "Cast$Value":
		t.cast(s)
	case "TimestampConverter$Value":
		t.convertTime(s)
	case "RegexRouter":
		t.addRouter(s)
	case "KeyToValue":
		t.keyColumn = cmp.Or(s.option("field"), "_key")
	case "ExtractNewRecordState", "DebeziumTransform":
		t.debezium = true
		s.note(s.key, "sinkd reads the change events itself, and keeps a mirror with a version and a delete column of its own; "+
			"for a table of every change, set mode: history")
	case "InsertField$Value":
		t.insertFields(s)
	case "Flatten$Value":
		s.giveUp("a column named user.id is filled from the nested field; for other names, write schema.fields: {user_id: user.id}")
	default:
		s.giveUp("sinkd has nothing like it")
	}
}

func (t *transforms) replaceFields(s step) {
	t.exclude(s.list("exclude", "blacklist"))

	if s.option("include", "whitelist") != "" {
		s.note(s.key, "its list of fields to include is not carried over, so other fields may be stored; list them in schema.exclude")
	}

	// All are renamed at once, so that two fields can swap their names.
	renames := s.takePairs(s.key+".renames", ":")

	sources := maps.Clone(t.sources)

	for old := range renames {
		delete(t.sources, old)
	}

	for old, name := range renames {
		t.sources[name] = cmp.Or(sources[old], old)
	}

	t.types, t.epochUnits = renamed(t.types, renames), renamed(t.epochUnits, renames)
}

var sqlEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func (t *transforms) insertFields(s step) {
	expressions := map[string]string{
		"topic": "_topic", "partition": "_partition", "offset": "_offset", "timestamp": "_timestamp",
		"static": "'" + sqlEscaper.Replace(s.option("static.value")) + "'",
	}

	for kind, expression := range expressions {
		// A last ! or ? says whether the field is required.
		if name := strings.TrimRight(s.option(kind+".field"), "!?"); name != "" {
			t.inserted[name] = expression
		}
	}
}

func renamed(values, renames map[string]string) map[string]string {
	after := map[string]string{}
	for name, value := range values {
		after[cmp.Or(renames[name], name)] = value
	}

	return after
}

func (t *transforms) exclude(names []string) {
	for _, name := range names {
		t.excluded = append(t.excluded, cmp.Or(t.sources[name], name))
		delete(t.sources, name)
		delete(t.types, name)
		delete(t.epochUnits, name)
	}
}

var castTypes = map[string]string{
	"int8": "Int8", "int16": "Int16", "int32": "Int32", "int64": "Int64",
	"float32": "Float32", "float64": "Float64", "boolean": "Bool", "string": "String",
}

func (t *transforms) cast(s step) {
	for name, typ := range s.takePairs(s.key+".spec", ":") {
		if known := castTypes[strings.ToLower(typ)]; known != "" {
			t.types[name] = "Nullable(" + known + ")"
		} else {
			s.note(s.key, "the cast of "+name+" is not carried over")
		}
	}
}

var (
	timeTypes  = map[string]string{"Timestamp": "Nullable(DateTime64(3, 'UTC'))", "Date": "Nullable(Date32)"}
	epochUnits = map[string]string{"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
)

func (t *transforms) convertTime(s step) {
	name, typ := s.option("field"), timeTypes[s.option("target.type")]
	if name == "" || typ == "" {
		s.giveUp("only a field's conversion to Timestamp or Date is")
		return
	}

	t.types[name] = typ

	if unit := epochUnits[s.option("unix.precision")]; unit != "" {
		t.epochUnits[name] = unit
	}

	if layout := s.option("format"); layout != "" && !strings.HasPrefix(layout, "yyyy-MM-dd") {
		s.note(s.key+".format", "not carried over; "+timeFormatRemedy)
	}
}

const timeFormatRemedy = "ISO times need no format, and others go in schema.time_formats"

// javaCapture is $1 in Java, where a letter may follow it.
var javaCapture = regexp.MustCompile(`\$(\d+)`)

func (t *transforms) addRouter(s step) {
	matcher, err := wholeMatcher(s.option("regex"))
	if err != nil {
		s.giveUp("its regex is not an RE2 expression, so name the tables yourself")
		return
	}

	t.routers = append(t.routers, router{matcher, javaCapture.ReplaceAllString(s.option("replacement"), "$${$1}")})
}

// route returns the name under which the sink saw a topic's records.
func (t *transforms) route(topic string) string {
	for _, r := range t.routers {
		topic = r.matcher.ReplaceAllString(topic, r.replacement)
	}

	return topic
}

func (t *transforms) write(pipeline *outline.Node) {
	if t.debezium {
		pipeline.Set("envelope", string(config.EnvelopeDebezium))
	}

	setAll(pipeline.Section("transform").Section("set"), t.inserted)

	section := pipeline.Section("schema")
	section.Set("key_column", expandable(t.keyColumn))
	section.SetList("exclude", expandableList(t.excluded)...)
	setAll(section.Section("fields"), t.sources)
	setAll(section.Section("columns"), t.types)
	setAll(section.Section("epoch_units"), t.epochUnits)
}

func setAll(section *outline.Node, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		section.Set(key, expandable(values[key]))
	}
}

func expandableList(values []string) (spelled []string) {
	for _, value := range values {
		spelled = append(spelled, expandable(value))
	}

	return spelled
}
