package connector

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
)

// s3Sink is Confluent's connector, which gives each topic a folder under topics.dir.
type s3Sink struct {
	*Connector
	// root and query are the parts of the URL before and after a topic's folder.
	root, query string
}

func newS3Sink(c *Connector, site Site) (sink, error) {
	bucket := c.take("s3.bucket.name")
	if bucket == "" && site.URL == "" {
		return nil, errors.New("it has no s3.bucket.name; give the folder that holds the topics' folders with --url")
	}

	var parameters []string
	for _, p := range []struct{ name, key string }{
		{"region", "s3.region"}, {"endpoint", "store.url"}, {"ssetype", "s3.ssea.name"}, {"kmskeyid", "s3.sse.kms.key.id"},
	} {
		if value := c.take(p.key); value != "" {
			parameters = append(parameters, p.name+"="+value)
		}
	}

	folder := strings.Trim(cmp.Or(c.take("topics.dir"), "topics"), "/")
	address := cmp.Or(site.URL, expandable("s3://"+bucket+"/"+folder+"?"+strings.Join(parameters, "&")))

	root, query, _ := strings.Cut(address, "?")
	if query != "" {
		query = "?" + query
	}

	if lastSegment(c.take("format.class")) != "ParquetFormat" {
		c.note("format.class", "sinkd writes Parquet; give it a folder of its own if readers of the old files would trip on that")
	}

	for _, key := range []string{"aws.access.key.id", "aws.secret.access.key", "s3.credentials.provider.class"} {
		c.noteIfSet(key, "not carried over; sinkd takes credentials from the AWS SDK's chain, such as AWS_ACCESS_KEY_ID")
	}

	if behavior := c.take("behavior.on.null.values"); strings.EqualFold(behavior, "write") {
		c.note("behavior.on.null.values", "not carried over; tombstones are skipped")
	}

	c.noteIfSet("store.kafka.keys", "not carried over; set schema.key_column")
	c.noteIfSet("store.kafka.headers", "not carried over; set schema.headers_column")

	return &s3Sink{Connector: c, root: strings.TrimSuffix(root, "/"), query: query}, nil
}

func (s *s3Sink) placeOf(_, routed string) place { return place{table: expandable(routed)} }

func (s *s3Sink) placeOfAll(pattern string) (string, place, bool) {
	return "(" + pattern + ")", place{table: "$1"}, true
}

func (s *s3Sink) write(pipeline *outline.Node, to place) {
	section := pipeline.Section("parquet")
	section.Set("url", s.root+"/"+to.table+s.query)
	section.Set("types", config.TypesPortable)
	section.SetList("partition_by", expandableList(s.partitionKeys())...)

	switch codec := strings.ToLower(s.take("parquet.codec")); codec {
	case "", "zstd", "snappy", "gzip", "none":
		section.Set("compression", codec)
	default:
		s.note("parquet.codec", "sinkd has no such codec, and uses zstd")
	}

	age := cmp.Or(s.takePositive("rotate.schedule.interval.ms", "ms"), s.takePositive("rotate.interval.ms", "ms"))
	section.Section("rotate").Set("max_rows", s.takePositive("flush.size", ""))
	section.Section("rotate").Set("max_age", age)
}

func (s *s3Sink) partitionKeys() []string {
	const days = "'year'=YYYY/'month'=MM/'day'=dd"

	switch lastSegment(s.take("partitioner.class")) {
	case "", "DefaultPartitioner":
		return []string{"partition=_partition"}
	case "FieldPartitioner":
		return s.takeList("partition.field.name")
	case "DailyPartitioner":
		return s.timeKeys("partitioner.class", days)
	case "HourlyPartitioner":
		return s.timeKeys("partitioner.class", days+"/'hour'=HH")
	case "TimeBasedPartitioner":
		return s.timeKeys("path.format", s.take("path.format"))
	default:
		s.note("partitioner.class", "not carried over; set parquet.partition_by")
		return nil
	}
}

// period is a function of partition_by, the letter that asks for it in a Joda pattern, and the pattern that it writes.
type period struct{ function, letters, layout string }

// periods has the finest first.
var periods = []period{{"hour", "H", "yyyy-MM-dd-HH"}, {"day", "d", "yyyy-MM-dd"}, {"month", "M", "yyyy-MM"}, {"year", "yY", "yyyy"}}

var folderName = regexp.MustCompile(`^'?([A-Za-z]\w*)'?='?`)

// timeKeys translates each folder of a path.format, and notes any that sinkd would spell otherwise.
func (s *s3Sink) timeKeys(key, pathFormat string) (keys []string) {
	column := s.timeColumn()

	same := true

	for _, folder := range splitList(pathFormat, "/") {
		name, layout := "", folder
		if match := folderName.FindStringSubmatch(folder); match != nil {
			name, layout = match[1], folder[len(match[0]):]
		}

		p, ok := periodOf(layout)
		same = same && ok && name != "" && strings.ReplaceAll(layout, "Y", "y") == p.layout

		if ok {
			keys = append(keys, cmp.Or(name, p.function)+"="+p.function+"("+column+")")
		}
	}

	if !same {
		s.note(key, "folders are spelled otherwise: each is a name and its period in full, as in month=2026-01/day=2026-01-31; "+
			"give sinkd a folder of its own, or change the readers' table")
	}

	if zone := s.take("timezone"); zone != "" && zone != "UTC" && zone != "GMT" && zone != "Etc/UTC" {
		s.note("timezone", "not carried over; folders are in UTC")
	}

	return keys
}

var quotedLiteral = regexp.MustCompile(`'[^']*'`)

func periodOf(layout string) (period, bool) {
	layout = quotedLiteral.ReplaceAllString(layout, "")
	for _, p := range periods {
		if strings.ContainsAny(layout, p.letters) {
			return p, true
		}
	}

	return period{}, false
}

func (s *s3Sink) timeColumn() string {
	extractor := lastSegment(s.take("timestamp.extractor"))

	field := s.take("timestamp.field")

	if extractor == "RecordField" {
		return cmp.Or(field, "timestamp")
	}

	if extractor != "Record" {
		s.note("timestamp.extractor", "folders go by Kafka's timestamp and not by the clock, so that a retry picks the same folder")
	}

	return "_timestamp"
}
