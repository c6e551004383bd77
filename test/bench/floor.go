package main

import (
	"context"
	"os"
	"os/exec"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const floorCommand = "floor"

// runFloor is a default consumer that counts records and drops them. Its arguments are the broker, the topic and the count.
func runFloor(args []string) error {
	remaining, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(args[0]), kgo.ConsumeTopics(args[1]))
	if err != nil {
		return err
	}
	defer client.Close()

	for remaining > 0 {
		fetches := client.PollFetches(context.Background())
		if err := fetches.Err(); err != nil {
			return err
		}

		remaining -= fetches.NumRecords()
	}

	return nil
}

func (b *bench) floor(name string, s *stream) contender {
	return contender{name: name, run: func() (sample, error) {
		self, err := os.Executable()
		if err != nil {
			return sample{}, err
		}

		result, err := b.timeProcess(exec.Command(self, floorCommand, s.kafka.Addr, s.topic, strconv.FormatUint(s.rows, 10)), s.rows)
		result.server = 0

		return result, err
	}}
}
