package connector

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
)

// Site is what a connector's settings do not say.
type Site struct {
	// Registry, DSN and URL replace the connector's addresses, unless they are empty.
	Registry, DSN, URL string
	// Topics lists the cluster's topics. It is called only where no pattern can say which table each goes to.
	Topics func() ([]string, error)
}

// place is where records go. Its parts are spelled for sinkd's configuration, and an empty one is sinkd's default.
type place struct{ database, table string }

// sink is what differs between the kinds of connector.
type sink interface {
	// placeOf takes a topic, and the name that the transforms have given it.
	placeOf(topic, routed string) place
	// placeOfAll returns a topic_pattern and a place with its captures, if those can serve all topics that match.
	placeOfAll(pattern string) (string, place, bool)
	write(pipeline *outline.Node, to place)
}

// route is one pipeline to be: topics or a pattern, and their place.
type route struct {
	topics  []string
	pattern string
	to      place
}

func (c *Connector) newSink(site Site, changes *transforms) (sink, error) {
	class := c.take("connector.class")

	switch {
	case strings.HasPrefix(class, "com.altinity.") && lastSegment(class) == "ClickHouseSinkConnector":
		changes.debezium = true
		return newAltinitySink(c, site)
	case lastSegment(class) == "ClickHouseSinkConnector":
		return newClickHouseSink(c, site, changes.debezium)
	case lastSegment(class) == "S3SinkConnector":
		return newS3Sink(c, site)
	case lastSegment(class) == "IcebergSinkConnector":
		return newIcebergSink(c, changes.debezium)
	default:
		return nil, fmt.Errorf("%s is not supported; "+
			"sinkd takes over from ClickHouse's sink, Altinity's, Iceberg's, and Confluent's S3 sink", class)
	}
}

// Translate adds the registry and the pipelines to a configuration.
func (c *Connector) Translate(doc *outline.Node, site Site) error {
	changes := c.readTransforms()

	target, err := c.newSink(site, changes)
	if err != nil {
		return err
	}

	format := c.format()
	if !c.writeRegistry(doc.Section("schema_registry"), site.Registry) && format != config.FormatJSON {
		return fmt.Errorf("the records are %s, and it names no schema registry; give the address with --schema-registry", format)
	}

	routes, err := c.routes(target, changes, site)
	if err != nil {
		return err
	}

	group := expandable(cmp.Or(c.take(consumerPrefix+"group.id"), "connect-"+c.Name))
	for i, name := range c.pipelineNames(routes) {
		pipeline := doc.Section("pipelines").Item()
		pipeline.Set("name", name).Because("its consumer group is sinkd-" + name)
		pipeline.SetList("topics", routes[i].topics...)
		pipeline.Set("topic_pattern", routes[i].pattern)
		pipeline.Section("start_from").Set("group", group).Because("goes on where the connector stopped, so stop that first")
		pipeline.Set("format", string(format))

		c.writeDeadLetter(pipeline.Section("dead_letter"))
		changes.write(pipeline)
		target.write(pipeline, routes[i].to)
	}

	return nil
}

// routes gives the topics of each place a pipeline.
func (c *Connector) routes(target sink, changes *transforms, site Site) (routes []route, err error) {
	topics := c.takeList("topics")
	if len(topics) == 0 {
		pattern := c.take("topics.regex")
		if pattern == "" {
			return nil, errors.New("it has neither topics nor topics.regex")
		}

		matcher, err := wholeMatcher(pattern)
		if err != nil {
			return nil, fmt.Errorf("topics.regex is not an RE2 expression (%w); list the topics in topics instead", err)
		}

		if whole, to, ok := target.placeOfAll(expandable(pattern)); ok && len(changes.routers) == 0 {
			return []route{{pattern: whole, to: to}}, nil
		}

		if topics, err = c.matchingTopics(matcher, site); err != nil {
			return nil, err
		}
	}

	for _, topic := range topics {
		to := target.placeOf(topic, changes.route(topic))

		i := slices.IndexFunc(routes, func(r route) bool { return r.to == to })
		if i < 0 {
			routes = append(routes, route{topics: []string{expandable(topic)}, to: to})
		} else if !slices.Contains(routes[i].topics, expandable(topic)) {
			routes[i].topics = append(routes[i].topics, expandable(topic))
		}
	}

	return routes, nil
}

// wholeMatcher matches whole names, as Java's Matcher.matches does.
func wholeMatcher(pattern string) (*regexp.Regexp, error) {
	return regexp.Compile("^(?:" + pattern + ")$")
}

func (c *Connector) matchingTopics(matcher *regexp.Regexp, site Site) ([]string, error) {
	topics, err := site.Topics()
	if err != nil {
		return nil, fmt.Errorf("list the topics that topics.regex matches: %w", err)
	}

	topics = slices.DeleteFunc(topics, func(topic string) bool { return !matcher.MatchString(topic) })
	if len(topics) == 0 {
		return nil, errors.New("no topic matches topics.regex; check --brokers")
	}

	c.note("topics.regex", "the topics that match now are listed, as no one pattern gives their tables; add any that are created later")

	return topics, nil
}

var notInName = regexp.MustCompile(`^[^A-Za-z0-9]+|[^\w.-]+`)

func (c *Connector) baseName() string {
	return cmp.Or(notInName.ReplaceAllString(strings.ReplaceAll(c.Name, " ", "-"), ""), "connector")
}

func (c *Connector) pipelineNames(routes []route) (names []string) {
	for i, r := range routes {
		name := c.baseName()

		if suffix := notInName.ReplaceAllString(cmp.Or(r.to.table, r.to.database), ""); suffix != "" && len(routes) > 1 {
			name += "-" + suffix
		}

		if slices.Contains(names, name) {
			name += fmt.Sprint("-", i+1)
		}

		names = append(names, name)
	}

	return names
}

// writeDeadLetter writes nothing where a bad record would have stopped the connector, as it then stops its partition.
func (c *Connector) writeDeadLetter(section *outline.Node) {
	topic := expandable(c.take("errors.deadletterqueue.topic.name"))
	if tolerant := strings.EqualFold(c.take("errors.tolerance"), "all"); tolerant && topic == "" {
		topic = c.baseName() + ".dead"
		c.note("errors.tolerance", "sinkd drops no record, so bad ones go to the topic "+topic)
	}

	section.Set("topic", topic)
}
