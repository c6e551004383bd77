package main

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/display"
	"github.com/sinkd/sinkd/internal/kafka"
	"github.com/sinkd/sinkd/internal/kafka/deadletter"
)

func (a *app) deadLetterListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the dead letters, each record once"}
	flags, filter, asJSON := addConfigFlags(cmd), addLetterFilterFlags(cmd), addJSONFlag(cmd)
	byReason := cmd.Flags().Bool("by-reason", false, "count the letters of each reason instead")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := flags.loadWithDeadLetters()
		if err != nil {
			return err
		}

		cluster, err := openCluster(cfg.Kafka)
		if err != nil {
			return err
		}
		defer cluster.Close()

		out := bufio.NewWriter(a.stdout)
		encoder := newJSONLines(out)

		var reasons deadletter.Reasons
		for _, pipeline := range cfg.Pipelines {
			journal := deadletter.NewJournal(pipeline.DeadLetter.Topic, pipeline.Name)

			// The list is useful even if the journal of replays cannot be read.
			journalErr := journal.Refresh(cmd.Context(), cluster, 0)

			list := func(letter *deadletter.Stored) error {
				switch {
				case *byReason:
					reasons.Add(letter, journal)
					return nil
				case *asJSON:
					return encoder.Encode(newListedLetter(letter, journal))
				default:
					return printLetter(out, letter, journal)
				}
			}

			err := deadletter.ReadOnce(cmd.Context(), cluster, pipeline.DeadLetter.Topic, pipeline.Name, *filter, list)
			if err != nil {
				return errors.Join(out.Flush(), kafka.Explain(err))
			}

			if journalErr != nil {
				a.logger(cfg.Log).Warn("cannot tell which letters were replayed",
					zap.String("pipeline", pipeline.Name), zap.Error(kafka.Explain(journalErr)))
			}
		}

		// Flush returns the error of any write.
		for _, r := range reasons.Sorted() {
			if *asJSON {
				_ = encoder.Encode(r)
			} else {
				_, _ = fmt.Fprintln(out, display.Text(fmt.Sprintf("%d  %s  %s  (%d replayed%s; first at %s/%d offset %d)",
					r.Letters, r.Pipeline, r.Reason, r.Replayed, discardedClause(r.Discarded), r.Topic, r.Partition, r.Offset)))
			}
		}

		return out.Flush()
	}

	return cmd
}

func discardedClause(count int64) string {
	if count == 0 {
		return ""
	}

	return fmt.Sprintf(", %d discarded", count)
}

func printLetter(w io.Writer, letter *deadletter.Stored, journal *deadletter.Journal) error {
	const maxShown = 120

	state := ""
	if journal.Replayed(letter.ID()) {
		state = " (replayed)"
	} else if note := journal.Discarded(letter.ID()); note != nil {
		state = " (" + strings.TrimSuffix(fmt.Sprintf("discarded by %s at %s: %s", note.By, note.At.Format(time.RFC3339), note.Why), ": ") + ")"
	}

	value := letter.Record.Value
	if len(value) > maxShown {
		value = append(value[:maxShown:maxShown], "..."...)
	}

	_, err := fmt.Fprintln(w, display.Text(fmt.Sprintf("%s  %s offset %d%s  %s  %s",
		letter.Pipeline, letter.Partition, letter.Record.Offset, state, letter.Error, value)))

	return err
}

// listedLetter has each of the record's parts as text if it is UTF-8, and otherwise in base64.
type listedLetter struct {
	Pipeline    string           `json:"pipeline"`
	Topic       string           `json:"topic"`
	Partition   int32            `json:"partition"`
	Offset      int64            `json:"offset"`
	Timestamp   time.Time        `json:"timestamp,omitzero"`
	Error       string           `json:"error"`
	Column      string           `json:"column,omitempty"`
	Version     uint64           `json:"version,omitempty,string"`
	Replayed    bool             `json:"replayed"`
	Discarded   *deadletter.Note `json:"discarded,omitempty"`
	Key         *string          `json:"key,omitempty"`
	KeyBase64   string           `json:"key_base64,omitempty"`
	Value       *string          `json:"value,omitempty"`
	ValueBase64 string           `json:"value_base64,omitempty"`
	Headers     []listedHeader   `json:"headers,omitempty"`
}

type listedHeader struct {
	Name        string  `json:"name"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 string  `json:"value_base64,omitempty"`
}

func textOrBase64(data []byte) (text *string, encoded string) {
	if data != nil && utf8.Valid(data) {
		return new(string(data)), ""
	}

	return nil, base64.StdEncoding.EncodeToString(data)
}

func newListedLetter(letter *deadletter.Stored, journal *deadletter.Journal) listedLetter {
	record := &letter.Record
	l := listedLetter{
		Pipeline: letter.Pipeline, Topic: letter.Partition.Topic, Partition: letter.Partition.Index, Offset: record.Offset,
		Error: letter.Error, Column: letter.Column, Version: letter.Version,
		Replayed: journal.Replayed(letter.ID()), Discarded: journal.Discarded(letter.ID()),
	}

	// Producers set anything, and JSON's times end with the year 9999.
	if at := time.UnixMilli(record.Timestamp).UTC(); record.Timestamp >= 0 && at.Year() <= 9999 {
		l.Timestamp = at
	}

	l.Key, l.KeyBase64 = textOrBase64(record.Key)
	l.Value, l.ValueBase64 = textOrBase64(record.Value)

	for name, value := range record.Headers() {
		header := listedHeader{Name: string(name)}
		header.Value, header.ValueBase64 = textOrBase64(value)
		l.Headers = append(l.Headers, header)
	}

	return l
}
