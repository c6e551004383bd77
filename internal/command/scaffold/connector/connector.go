// Package connector translates the configuration of a Kafka Connect sink into sinkd's.
//
// Each setting is marked as it is read, so that whatever is left can be listed: none is dropped in silence.
package connector

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Connector is one connector's settings, and what has become of each.
type Connector struct {
	Name string

	settings map[string]string
	taken    map[string]bool
	// notes are by setting. They never quote a value that may be a secret.
	notes map[string]string
	// secret is set once a password has been carried over.
	secret bool
}

// Parse reads what Connect's REST API takes or gives: {"name": ..., "config": {...}}, or the settings alone.
func Parse(data []byte) (*Connector, error) {
	const remedy = "save what GET /connectors/NAME returns"

	var members, inner map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &members); err != nil {
		return nil, fmt.Errorf("it is not a JSON object (%w); %s", err, remedy)
	}

	if json.Unmarshal(members["config"], &inner) == nil && inner != nil {
		if members["name"] != nil {
			inner["name"] = members["name"]
		}

		members = inner
	}

	c := &Connector{settings: map[string]string{}, taken: map[string]bool{}, notes: map[string]string{}}
	for key, value := range members {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value) // Connect takes numbers and booleans with no quotes
		}

		text = strings.TrimSpace(text)
		if text != "" {
			c.settings[key] = text
		}
	}

	c.Name = c.take("name")

	switch {
	case c.settings["connector.class"] == "":
		return nil, errors.New("it has no connector.class; " + remedy)
	case c.Name == "":
		return nil, errors.New("it has no name, which gives the consumer group to go on from; " + remedy)
	}

	return c, nil
}

// take returns the first of these settings that is given, and marks it as carried over.
func (c *Connector) take(keys ...string) string {
	for _, key := range keys {
		if value := c.settings[key]; value != "" {
			c.taken[key] = true
			return value
		}
	}

	return ""
}

func (c *Connector) takeList(keys ...string) []string { return splitList(c.take(keys...), ",") }

// takePairs reads a list such as "a=b, c=d".
func (c *Connector) takePairs(key, separator string) map[string]string {
	pairs := map[string]string{}
	for _, item := range c.takeList(key) {
		name, value, found := strings.Cut(item, separator)
		if !found {
			c.note(key, "an entry with no "+separator+" is not carried over")
			continue
		}

		pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}

	return pairs
}

// takePositive returns "" unless the setting is a number above zero, as Connect turns a limit off with 0 or -1.
func (c *Connector) takePositive(key, unit string) string {
	value := c.take(key)

	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil && value != "" {
		c.note(key, "not carried over, as it is not a number")
	}

	if n <= 0 {
		return ""
	}

	return value + unit
}

func (c *Connector) takeSecret(keys ...string) string {
	value := c.take(keys...)
	c.secret = c.secret || value != "" && !reference.MatchString(value)

	return expandable(value)
}

// HoldsSecret reports whether the translation holds a password.
func (c *Connector) HoldsSecret() bool { return c.secret }

func splitList(text, separator string) (items []string) {
	for item := range strings.SplitSeq(text, separator) {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}

	return items
}

var (
	// reference matches a config provider's ${provider:path:key}, and a template's ${NAME}.
	reference     = regexp.MustCompile(`\$\{(?:[^}]*:)?([A-Za-z_][\w.-]*)\}`)
	dollar        = regexp.MustCompile(reference.String() + `|\$`)
	notInVariable = regexp.MustCompile(`\W`)
)

// expandable spells a value for sinkd's configuration: a reference becomes a variable, and any other dollar is doubled.
func expandable(value string) string {
	return dollar.ReplaceAllStringFunc(value, func(match string) string {
		if match == "$" {
			return "$$"
		}

		name := reference.FindStringSubmatch(match)[1]
		if strings.Contains(match, ":") && !strings.HasPrefix(match, "${env:") {
			name = strings.ToUpper(name)
		}

		return "${" + notInVariable.ReplaceAllString(name, "_") + "}"
	})
}

// note says how a setting, or its default, is not carried over as it is.
func (c *Connector) note(key, text string) {
	c.taken[key] = true
	c.notes[key] = text
}

// noteIfSet is note for a setting that matters only if it is given, and not off.
func (c *Connector) noteIfSet(key, text string) {
	if value := c.take(key); value != "" && !isFalse(value) {
		c.note(key, text)
	}
}

func isTrue(value string) bool  { return strings.EqualFold(value, "true") }
func isFalse(value string) bool { return strings.EqualFold(value, "false") }

// needless matches the settings that tune Connect's own machinery, or ask for what sinkd always does.
var needless = regexp.MustCompile(`^(` + strings.Join([]string{
	`tasks\.max`, `config\.action\.reload`, `topic\.creation\..*`, `(key|header)\.converter(\..*)?`,
	`value\.converter\.(schemas\.enable|apicurio\.registry\.(auto-register|find-latest))`,
	`errors\.(retry|log)\..*`, `errors\.deadletterqueue\.(context\.headers\.enable|topic\.replication\.factor)`,
	`consumer\.override\.(max\.poll\..*|max\.partition\.fetch\.bytes|fetch\..*|auto\.offset\.reset)`,
	// ClickHouse's sink
	`exactlyOnce`, `schemas\.enable`, `tableRefreshInterval`, `keeperOnCluster`, `bypassRowBinary`, `tolerateStateMismatch`,
	`ignorePartitionsWhenBatching`, `reportInsertedOffsets`,
	// Altinity's
	`thread\.pool\.size`, `metrics\.(enable|port)`, `snowflake\.id`, `replacingmergetree\.delete\.column`, `deduplication\.policy`,
	`enable\.kafka\.offset`, `clickhouse\.table\.name`, `store\.raw\.data\.column`,
	// The S3 sink
	`storage\.class`, `s3\.part\..*`, `s3\.retry\..*`, `schema\.(compatibility|generator\.class)`, `locale`, `partition\.duration\.ms`,
	// Iceberg's
	`iceberg\.(control|coordinator|kafka)\..*`,
}, "|") + `)$`)

// Leftovers returns a line for each setting that was not carried over as it is, and the names of those that sinkd has no need of.
// Call it last.
func (c *Connector) Leftovers() (notes, unneeded []string) {
	all := maps.Clone(c.notes)
	for _, key := range slices.Sorted(maps.Keys(c.settings)) {
		switch {
		case c.taken[key]:
		case needless.MatchString(key):
			unneeded = append(unneeded, key)
		default:
			all[key] = "not carried over"
		}
	}

	for _, key := range slices.Sorted(maps.Keys(all)) {
		notes = append(notes, key+": "+all[key])
	}

	return notes, unneeded
}

// lastSegment returns a Java class's name without its package, or the table in a topic of Debezium's.
func lastSegment(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
