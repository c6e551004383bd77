package connector

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
)

// server is how both of the ClickHouse connectors reach it, which is over HTTP.
type server struct {
	// givenDSN, unless it is empty, replaces all the rest.
	givenDSN string

	secure                     bool
	host, port, user, database string
	password                   string
	parameters                 url.Values
}

func (s server) write(section *outline.Node, to place) {
	s.writeAddress(section)
	section.Set("database", to.database)
	section.Set("table", to.table)
}

func (s server) writeAddress(section *outline.Node) {
	if s.givenDSN != "" {
		section.Set("dsn", s.givenDSN)
		return
	}

	scheme := "http://"
	if s.secure {
		scheme = "https://"
	}

	user := expandable(s.user)
	if !reference.MatchString(s.user) {
		user = expandable(url.User(s.user).String())
	}

	dsn := scheme + user + "@" + expandable(s.host+":"+s.port+"/"+s.database)
	if len(s.parameters) > 0 {
		dsn += "?" + s.parameters.Encode()
	}

	section.Set("dsn", dsn)
	section.Set("password", s.password)
}

// readJDBC takes the driver's properties that are about TLS.
func (s *server) readJDBC(c *Connector, key, separator string) {
	var others []string
	for _, property := range splitList(strings.TrimPrefix(c.take(key), "?"), separator) {
		name, value, _ := strings.Cut(property, "=")

		switch {
		case name == "ssl":
			s.secure = s.secure || isTrue(value)
		case name == "sslmode" && strings.EqualFold(value, "none"):
			s.parameters.Set("skip_verify", "true")
		case name != "sslmode":
			others = append(others, name)
		}
	}

	if len(others) > 0 {
		c.note(key, "the driver's "+strings.Join(others, ", ")+" is not carried over")
	}
}

// unlessDefault leaves out a table's name that sinkd would choose too, so that such topics share a pipeline.
func unlessDefault(table, topic string, debezium bool) string {
	if debezium {
		topic = lastSegment(topic)
	}

	if table == topic {
		return ""
	}

	return expandable(table)
}

// clickHouseSink is ClickHouse's own connector.
type clickHouseSink struct {
	*Connector
	server   server
	tables   map[string]string
	debezium bool
	// separator is set if a topic's name is a database and a table.
	separator string
}

func newClickHouseSink(c *Connector, site Site, debezium bool) (sink, error) {
	s := &clickHouseSink{Connector: c, tables: c.takePairs("topic2TableMap", "="), debezium: debezium}
	s.server = server{
		givenDSN: site.DSN, secure: !isFalse(c.take("ssl")), host: c.take("hostname"), port: cmp.Or(c.take("port"), "8443"),
		user: cmp.Or(c.take("username"), "default"), password: c.takeSecret("password"),
		database: cmp.Or(c.take("database"), "default"), parameters: url.Values{},
	}

	if s.server.host == "" && site.DSN == "" {
		return nil, errors.New("it has no hostname; give ClickHouse's address with --dsn")
	}

	s.server.readJDBC(c, "jdbcConnectionProperties", "&")

	for name, value := range c.takePairs("clickhouseSettings", "=") {
		if strings.Contains(name, "async_insert") {
			c.note("clickhouseSettings", "those for asynchronous inserts are not carried over, as sinkd makes its own batches")
		} else {
			s.server.parameters.Set(name, value)
		}
	}

	separator := c.take("dbTopicSplitChar")
	if isTrue(c.take("enableDbTopicSplit")) {
		s.separator = separator
	}

	c.noteIfSet("dateTimeFormats", "not carried over; "+timeFormatRemedy)

	return s, nil
}

func (s *clickHouseSink) placeOf(topic, routed string) (to place) {
	if database, table, found := strings.Cut(routed, s.separator); found && s.separator != "" {
		to.database, routed = expandable(database), table
	}

	to.table = unlessDefault(cmp.Or(s.tables[routed], routed), topic, s.debezium)

	return to
}

func (s *clickHouseSink) placeOfAll(pattern string) (string, place, bool) {
	ok := len(s.tables) == 0 && s.separator == ""
	if s.debezium {
		return "(" + pattern + ")", place{table: "$1"}, ok
	}

	return pattern, place{}, ok
}

func (s *clickHouseSink) write(pipeline *outline.Node, to place) {
	s.server.write(pipeline.Section("clickhouse"), to)

	pipeline.Section("batch").Set("max_rows", s.takePositive("bufferCount", ""))
	pipeline.Section("batch").Set("max_wait", s.takePositive("bufferFlushTime", "ms"))
}

// altinitySink is Altinity's connector for Debezium's events, whose topics are named PREFIX.DATABASE.TABLE.
type altinitySink struct {
	*Connector
	server            server
	tables, databases map[string]string
}

func newAltinitySink(c *Connector, site Site) (sink, error) {
	const prefix = "clickhouse.server."

	s := &altinitySink{
		Connector: c,
		tables:    c.takePairs("clickhouse.topic2table.map", ":"), databases: c.takePairs("clickhouse.database.override.map", ":"),
	}

	s.server = server{
		givenDSN: site.DSN,
		host:     c.take(prefix + "url"), port: cmp.Or(c.take(prefix+"port"), "8123"), user: cmp.Or(c.take(prefix+"user"), "default"),
		password: c.takeSecret(prefix+"password", prefix+"pass"), database: c.take(prefix + "database"), parameters: url.Values{},
	}

	if s.server.host == "" && site.DSN == "" {
		return nil, errors.New("it has no clickhouse.server.url; give ClickHouse's address with --dsn")
	}

	if scheme, host, found := strings.Cut(s.server.host, "://"); found {
		s.server.secure, s.server.host = scheme == "https", strings.TrimSuffix(host, "/")
	}

	s.server.readJDBC(c, "clickhouse.jdbc.params", ",")

	if s.server.database == "" {
		c.note(prefix+"database", "it is taken from the topic's name; from PostgreSQL that gives the schema, so set clickhouse.database")
	}

	c.noteIfSet("store.kafka.metadata", "only columns named _topic, _partition, _offset and _timestamp are filled")
	c.noteIfSet("store.raw.data", "not carried over; sinkd keeps no copy of the event")
	c.noteIfSet("ignore_delete", "not carried over, so deletes apply; set mode: history, or add d to Debezium's skipped.operations")
	c.noteIfSet("auto.create.tables.replicated", "not carried over; tables are replicated wherever the server has replicas")
	c.noteIfSet("disable.drop.truncate", "sinkd drops nothing, but truncates apply; add t to Debezium's skipped.operations")

	return s, nil
}

func (s *altinitySink) database(source string) string {
	if s.server.database != "" {
		return expandable(s.databases[source])
	}

	return expandable(cmp.Or(s.databases[source], source))
}

func (s *altinitySink) placeOf(topic, routed string) place {
	var source string
	if segments := strings.Split(topic, "."); len(segments) >= 3 {
		source = segments[len(segments)-2]
	}

	return place{s.database(source), unlessDefault(cmp.Or(s.tables[routed], lastSegment(routed)), topic, true)}
}

// oneDatabase matches a pattern that spells out its prefix and its database, and has no alternative outside brackets.
var oneDatabase = regexp.MustCompile(`^\^?[\w-]+\\?\.([\w-]+)\\?\.(?:[^|]*|\([^()]*\))$`)

func (s *altinitySink) placeOfAll(pattern string) (string, place, bool) {
	if match := oneDatabase.FindStringSubmatch(pattern); match != nil {
		return pattern, place{database: s.database(match[1])}, len(s.tables) == 0
	}

	return pattern, place{}, len(s.tables)+len(s.databases) == 0 && s.server.database != ""
}

func (s *altinitySink) write(pipeline *outline.Node, to place) {
	section := pipeline.Section("clickhouse")
	s.server.write(section, to)

	if isFalse(s.take("auto.create.tables")) {
		section.Set("create_tables", "false")
	}

	if isFalse(s.take("schema.evolution")) {
		pipeline.Section("schema").Set("new_fields", "ignore")
	}

	pipeline.Section("batch").Set("max_rows", s.takePositive("buffer.max.records", ""))
	pipeline.Section("batch").Set("max_wait", s.takePositive("buffer.flush.time.ms", "ms"))
}
