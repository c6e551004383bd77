package connector

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
)

// icebergSink is Apache Iceberg's connector, with all of its topics going to one table.
type icebergSink struct {
	*Connector
	catalog, table string
	debezium       bool
}

const catalogPrefix = "iceberg.catalog."

func newIcebergSink(c *Connector, debezium bool) (sink, error) {
	tables := c.takeList("iceberg.tables")
	if len(tables) != 1 || c.take("iceberg.tables.route-field") != "" {
		return nil, errors.New("it routes records, or does not name exactly one table in iceberg.tables; write a pipeline for each table by hand")
	}

	catalog := c.take(catalogPrefix + "uri")

	kind := lastSegment(c.take(catalogPrefix+"catalog-impl", catalogPrefix+"type"))
	if catalog == "" || kind != "rest" && kind != "RESTCatalog" {
		return nil, errors.New("its catalog is not a REST catalog; run sinkd init TOPIC --iceberg with the address of that catalog's REST endpoint")
	}

	c.note("iceberg.tables", "the connector commits offsets before rows reach the table; stop it only once it has caught up and committed")

	return &icebergSink{Connector: c, catalog: expandable(catalog), table: tables[0], debezium: debezium}, nil
}

func (s *icebergSink) placeOf(_, _ string) place { return place{table: expandable(s.table)} }

func (s *icebergSink) placeOfAll(pattern string) (string, place, bool) {
	return pattern, s.placeOf("", ""), true
}

func (s *icebergSink) write(pipeline *outline.Node, to place) {
	if s.debezium {
		pipeline.Set("mode", string(config.ModeHistory))
	}

	if isTrue(s.take("iceberg.tables.evolve-schema-enabled")) {
		pipeline.Section("schema").Set("new_fields", string(config.NewFieldsAdd))
	}

	section := pipeline.Section("iceberg")
	section.Set("catalog", s.catalog)
	section.Set("table", to.table)
	section.SetList("partition_by", expandableList(s.partitionKeys())...)
	section.Section("rotate").Set("max_age", s.takePositive("iceberg.control.commit.interval-ms", "ms"))
	section.Set("warehouse", expandable(s.take(catalogPrefix+"warehouse")))
	s.writeCredentials(section)

	s.take("iceberg.tables.auto-create-enabled") // sinkd always creates a missing table
}

func (s *icebergSink) writeCredentials(section *outline.Node) {
	if isTrue(s.take(catalogPrefix + "rest.sigv4-enabled")) {
		section.Section("sigv4").Set("region", cmp.Or(expandable(s.take(catalogPrefix+"rest.signing-region")), "${AWS_REGION}"))
		section.Section("sigv4").Set("service", cmp.Or(expandable(s.take(catalogPrefix+"rest.signing-name")), "execute-api"))
	}

	credential := s.takeSecret(catalogPrefix + "credential")
	if credential == "" {
		section.Set("token", s.takeSecret(catalogPrefix+"token"))
		return
	}

	id, secret, hasBoth := strings.Cut(credential, ":")
	if !hasBoth {
		s.note(catalogPrefix+"credential", "not carried over; set iceberg.client_id and iceberg.client_secret")
		return
	}

	section.Set("client_id", id)
	section.Set("client_secret", secret)
	section.Set("token_url", expandable(s.take(catalogPrefix+"oauth2-server-uri")))
	section.SetList("scopes", expandableList(strings.Fields(s.take(catalogPrefix+"scope")))...)
}

var (
	partitionEntry = regexp.MustCompile(`[^,(\s][^,(]*(\([^)]*\))?`)
	columnAndWidth = regexp.MustCompile(`\(\s*([^,]+?)\s*,\s*(\d+)\s*\)`)
)

// partitionKeys turns the connector's bucket(id, 16) into bucket(16, id).
func (s *icebergSink) partitionKeys() []string {
	keys := partitionEntry.FindAllString(s.take("iceberg.table."+s.table+".partition-by", "iceberg.tables.default-partition-by"), -1)
	for i, key := range keys {
		keys[i] = columnAndWidth.ReplaceAllString(strings.TrimSpace(key), "($2, $1)")
	}

	return keys
}
