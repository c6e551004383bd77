package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/storage"
)

var (
	pipelineName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,199}$`)
	topicName    = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)
)

func (d *decoder) validatePipeline(p *Pipeline, path string, hasRegistry bool) {
	if !pipelineName.MatchString(p.Name) {
		d.add(path+".name", fmt.Sprintf("%q is not a valid name", p.Name),
			"use up to 200 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}

	if p.Group == "" {
		p.Group = "sinkd-" + p.Name
	}

	if p.StartFrom.Group == p.Group {
		d.add(path+".start_from", "names the pipeline's own group", "name the group whose place this pipeline takes, or remove start_from")
	}

	if p.Envelope != EnvelopeDebezium {
		const cause, remedy = "only applies to change events", "add envelope: debezium, or remove it"
		d.refuse(path, cause, remedy, "debezium")

		if p.Mode == ModeHistory {
			d.add(path+".mode", "history "+cause, remedy)
		}
	}

	d.validateFormat(p, path, hasRegistry)
	d.validateShaping(p, path)
	d.validateSchema(p, p.Schema, path+".schema")

	router := d.validateTopics(p, path)
	switch {
	case p.ClickHouse != nil && p.Parquet != nil:
		d.add(path+".parquet", "the pipeline has two sinks, clickhouse and parquet",
			"keep one, and give the other a pipeline of its own on the same topics")
	case p.Iceberg != nil && (p.ClickHouse != nil || p.Parquet != nil):
		d.add(path+".iceberg", "the pipeline has another sink too", "keep one, and give the other a pipeline of its own on the same topics")
	case p.Iceberg != nil:
		d.validateIceberg(p, path, router)
	case p.ClickHouse != nil:
		d.validateClickHouse(p.ClickHouse, path+".clickhouse", router)
	case p.Parquet != nil:
		d.validateParquet(p.Parquet, path+".parquet", router)

		// Files keep a history in any case, so only a mirror that is spelled out deserves a warning.
		if p.Envelope == EnvelopeDebezium && !d.has(path+".mode") {
			p.Mode = ModeHistory
		}
	default:
		d.add(path, "has no sink", "add clickhouse with a dsn, parquet with a url, or iceberg with a catalog")
	}
}

// validateTopics returns the pipeline's router, or nil if its topics are wrong.
func (d *decoder) validateTopics(p *Pipeline, path string) *Router {
	switch {
	case len(p.Topics) == 0 && p.TopicPattern == "":
		d.add(path, "reads no topic", "add topics or topic_pattern")
		return nil
	case len(p.Topics) > 0 && p.TopicPattern != "":
		d.add(path+".topic_pattern", "is set together with topics", "keep one of them")
		return nil
	}

	for i, topic := range p.Topics {
		at := element(path+".topics", i)
		if strings.ContainsAny(topic, `*+?|^\`) {
			d.add(at, fmt.Sprintf("%q is not a topic's name", topic), "for a regular expression use topic_pattern")
		} else if slices.Index(p.Topics, topic) < i {
			d.add(at, fmt.Sprintf("%q is listed twice", topic), "remove one")
		} else {
			d.validateTopicName(topic, at)
		}
	}

	router, err := p.Router()
	if err != nil {
		d.add(path+".topic_pattern", errors.Unwrap(err).Error(), `write an RE2 expression, such as 'shop\.(.+)'`)
		return nil
	}

	if dead := p.DeadLetter.Topic; dead != "" {
		d.validateTopicName(dead, path+".dead_letter.topic")
		if router.Matches(dead) {
			d.add(path+".dead_letter.topic", fmt.Sprintf("the pipeline reads %q, so it would consume its own dead letters", dead),
				"choose a topic outside topics and topic_pattern")
		}
	}

	if topic := p.Debezium.SchemaTopic; topic != "" {
		d.validateTopicName(topic, path+".debezium.schema_topic")
	}

	return router
}

func (d *decoder) validateTopicName(topic, path string) {
	if !topicName.MatchString(topic) || topic == "." || topic == ".." {
		d.add(path, fmt.Sprintf("%q is not a topic's name", topic), "Kafka allows up to 249 letters, digits, dots, dashes and underscores")
	}
}

func (d *decoder) validateFormat(p *Pipeline, path string, hasRegistry bool) {
	switch {
	case !p.Format.NeedsSchema() && p.Schema.File != "":
		d.add(path+".schema.file", "is not used by format "+string(p.Format), "set format to avro or protobuf, or remove it")
	case p.Format.NeedsSchema() && !hasRegistry && p.Schema.File == "":
		d.add(path+".format", string(p.Format)+" needs a schema", "add schema_registry at the top level, or schema.file to this pipeline")
	}

	if p.Format != FormatProtobuf && p.Schema.Message != "" {
		d.add(path+".schema.message", "is only used by format protobuf", "set format: protobuf, or remove it")
	}
}

// validateTemplate checks a template's captures. With no pattern there are none to fill in later,
// so it leaves the plain text.
func (d *decoder) validateTemplate(template *string, path string, router *Router) {
	if router == nil {
		return
	}

	highest := -1
	plain := fillCaptures(*template, func(n int) string {
		highest = max(highest, n)
		return ""
	})

	switch {
	case router.pattern == nil && highest >= 0:
		d.add(path, fmt.Sprintf("uses the capture $%d, but the pipeline has no topic_pattern", highest),
			"use topic_pattern, or write $$ for a dollar sign")
	case router.pattern == nil:
		*template = plain
	case highest > router.pattern.NumSubexp():
		d.add(path, fmt.Sprintf("uses the capture $%d, but topic_pattern has %d", highest, router.pattern.NumSubexp()),
			"put brackets around that part of the pattern")
	}
}

func (d *decoder) validateClickHouse(c *ClickHouse, path string, router *Router) {
	scheme := d.validateURL(c.DSN, path+".dsn", "clickhouse://default@localhost:9000/default", "clickhouse", "tcp", "http", "https")
	d.secretGiven(c.Password, c.PasswordFile, path+".password")
	d.validateTLS(c.TLS, path+".tls")

	if c.TLS != nil && scheme == "http" {
		d.add(path+".tls", "has no effect on an http:// address", "write https:// in dsn, or remove tls")
	}

	d.validateTemplate(&c.Database, path+".database", router)
	d.validateTemplate(&c.Table, path+".table", router)
}

// maxS3FileBytes leaves room below the 5 GiB that S3 copies, since a file may pass its limit.
const maxS3FileBytes = 4 << 30

func (d *decoder) validateParquet(p *Parquet, path string, router *Router) {
	location, err := storage.ParseURL(p.URL)
	if location.Scheme == "s3" && p.Rotate.MaxBytes > maxS3FileBytes {
		d.add(path+".rotate.max_bytes", "would give files that S3 cannot copy into place", "keep it to 4GiB")
	}

	switch {
	case err != nil:
		d.addError(path+".url", err, "write a path, or a URL such as s3://bucket/folder")
	case strings.HasPrefix(p.URL, "~"):
		d.add(path+".url", "only a shell expands ~", "write ${HOME}")
	case !strings.Contains(p.URL, "://") && !filepath.IsAbs(p.URL):
		p.URL = filepath.Join(escapeTemplate(d.dir), p.URL)
	}

	d.validateTemplate(&p.URL, path+".url", router)
}
