package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Router tells which topics a pipeline reads and where each one goes.
type Router struct {
	pipeline Pipeline
	pattern  *regexp.Regexp
}

// Router compiles the pipeline's topic_pattern. It cannot fail for a pipeline that Load returned.
func (p Pipeline) Router() (*Router, error) {
	r := &Router{pipeline: p}
	if p.TopicPattern == "" {
		return r, nil
	}

	// Compiled bare first: "a)(b" is only valid inside the anchors' brackets.
	_, err := regexp.Compile(p.TopicPattern)
	if err == nil {
		r.pattern, err = regexp.Compile("^(?:" + p.TopicPattern + ")$")
	}

	if err != nil {
		return nil, fmt.Errorf("topic_pattern: %w", err)
	}

	return r, nil
}

// Pattern returns topic_pattern anchored at both ends, or nil if the pipeline lists its topics.
func (r *Router) Pattern() *regexp.Regexp { return r.pattern }

// Matches tells whether the pipeline reads topic.
func (r *Router) Matches(topic string) bool {
	if r.pattern != nil {
		return r.pattern.MatchString(topic)
	}

	return slices.Contains(r.pipeline.Topics, topic)
}

// Expand fills the topic's captures into the pipeline's database, table or url.
func (r *Router) Expand(template, topic string) string {
	if r.pattern == nil {
		return template
	}

	captures := r.pattern.FindStringSubmatch(topic)
	return fillCaptures(template, func(n int) string {
		if n >= len(captures) {
			return ""
		}

		return captures[n]
	})
}

// Table returns the name of the topic's table: clickhouse.table if set, else the topic's name or,
// with Debezium, its last segment.
func (r *Router) Table(topic string) string {
	if ch := r.pipeline.ClickHouse; ch != nil && ch.Table != "" {
		return r.Expand(ch.Table, topic)
	}

	if r.pipeline.Envelope == EnvelopeDebezium {
		return topic[strings.LastIndexByte(topic, '.')+1:]
	}

	return topic
}

// Captures returns those of the topic's captures that a template uses, joined by dots.
func (r *Router) Captures(template, topic string) string {
	if r.pattern == nil {
		return ""
	}

	var used []string
	captures := r.pattern.FindStringSubmatch(topic)
	fillCaptures(template, func(n int) string {
		if n < len(captures) {
			used = append(used, captures[n])
		}

		return ""
	})

	return strings.Join(used, ".")
}
