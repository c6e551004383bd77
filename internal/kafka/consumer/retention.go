package consumer

import (
	"context"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Retention is when Kafka removes a topic's records.
type Retention struct {
	// Millis is the age, or math.MaxInt64 for never.
	Millis int64
	// FromArrival is set if the age counts from the broker's own time, and not from the record's timestamp.
	FromArrival bool
	// Compacted is set if a record can go before older ones do.
	Compacted bool
}

// Retentions leaves out the topics whose settings this user may not read.
func (c *Cluster) Retentions(ctx context.Context, topics ...string) (map[string]Retention, error) {
	described, err := kadm.NewClient(c.client).DescribeTopicConfigs(ctx, topics...)
	retentions := map[string]Retention{}
	for _, topic := range described {
		settings := map[string]string{}
		for _, setting := range topic.Configs {
			settings[setting.Key] = setting.MaybeValue()
		}

		if millis, err := strconv.ParseInt(settings["retention.ms"], 10, 64); err == nil {
			if millis < 0 || settings["cleanup.policy"] == "compact" {
				millis = math.MaxInt64
			}

			retentions[topic.Name] = Retention{
				Millis: millis, FromArrival: settings["message.timestamp.type"] == "LogAppendTime",
				Compacted: strings.Contains(settings["cleanup.policy"], "compact"),
			}
		}
	}

	return retentions, err
}
