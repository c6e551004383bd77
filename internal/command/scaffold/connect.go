package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/sinkd/sinkd/internal/command/scaffold/connector"
	"github.com/sinkd/sinkd/internal/command/scaffold/outline"
	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/records"
)

// FromConnect translates the Kafka Connect sink in a file. The options fill in what that lacks, and replace its addresses.
func FromConnect(ctx context.Context, path string, options Options) (Draft, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Draft{}, err
	}

	draft, err := translate(ctx, data, options)
	if err != nil {
		return Draft{}, fmt.Errorf("%s: %w", path, err)
	}

	return draft, nil
}

func translate(ctx context.Context, data []byte, options Options) (Draft, error) {
	source, err := connector.Parse(data)
	if err != nil {
		return Draft{}, err
	}

	options.anchorPaths()
	options.inherit(source.Connection())

	draft := Draft{Summary: "translated the connector " + source.Name}
	doc := newDocument(options, draft.Summary)

	err = source.Translate(doc, connector.Site{
		Registry: options.Registry, DSN: options.DSN, URL: options.URL,
		Topics: func() ([]string, error) { return listTopics(ctx, options) },
	})
	if err != nil {
		return Draft{}, err
	}

	unset, err := validate(doc.String())
	if err != nil {
		return Draft{}, err
	}

	notes, unneeded := source.Leftovers()
	if len(options.Brokers) == 0 {
		notes = append(notes, "bootstrap.servers: it is the worker's, which this file does not show; set kafka.brokers, or give --brokers")
	}

	for _, name := range unset {
		notes = append(notes, "${"+name+"}: set this variable before running sinkd")
	}

	appendLeftovers(doc, notes, unneeded)

	draft.Text = doc.String()
	draft.Notes = notes
	draft.Secret = options.holdSecret() || source.HoldsSecret()

	return draft, nil
}

// inherit takes from the connector what the flags leave out.
func (o *Options) inherit(from connector.Connection) {
	if len(o.Brokers) == 0 {
		o.Brokers = from.Brokers
	}

	o.TLS = o.TLS || from.TLS

	if o.Mechanism == "" {
		o.Mechanism, o.Username = from.Mechanism, cmp.Or(o.Username, from.Username)
		if o.Password+o.PasswordFile == "" {
			o.Password = from.Password
		}
	}
}

// validate returns the variables that the text needs and that are not set here. With any, it cannot be judged yet.
func validate(text string) (unset []string, err error) {
	host := config.ThisHost()
	host.LookupEnv = func(variable string) (string, bool) {
		value, set := os.LookupEnv(variable)
		if !set && variable != config.ListenVariable && !slices.Contains(unset, variable) {
			unset = append(unset, variable)
		}

		return value, set || variable != config.ListenVariable
	}

	_, err = host.Parse([]byte(text), "the translation")

	if len(unset) > 0 {
		return unset, nil
	}

	return nil, withoutLines(err)
}

func appendLeftovers(doc *outline.Node, notes, unneeded []string) {
	if len(notes) > 0 {
		doc.Remark("")
		doc.Remark("Look at these before running:")
	}

	for _, note := range notes {
		doc.Remark("  " + note)
	}

	if len(unneeded) > 0 {
		doc.Remark("")
		doc.Remark("sinkd has no need of these:")
	}

	for _, name := range unneeded {
		doc.Remark("  " + name)
	}
}

func listTopics(ctx context.Context, options Options) ([]string, error) {
	// Only the kafka section is wanted, and the loader takes no less than a whole configuration.
	options.Topic, options.DSN, options.URL = "any", "", "any"

	cfg, err := load(render(options, &findings{format: config.FormatJSON}))
	if err != nil {
		return nil, err
	}

	cluster, err := kafka.NewCluster(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	partitions, _, err := cluster.Partitions(ctx, nil, func(string) bool { return true })
	if err != nil {
		return nil, explainKafka(err)
	}

	return records.Topics(partitions), nil
}
