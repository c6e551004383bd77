package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/daemon/logging"
	"github.com/sinkd/sinkd/internal/display"
)

// commands lists every command. Each is a method in a file of its own, and does its work in RunE.
func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.backfillCommand(),
		a.checkCommand(),
		a.deadLetterCommand(),
		a.demoCommand(),
		a.filesCommand(),
		a.initCommand(),
		a.maintainCommand(),
		a.rewindCommand(),
		a.runCommand(),
		a.skipCommand(),
		a.statusCommand(),
		a.verifyCommand(),
		a.versionCommand(),
	}
}

// app is what commands share. A command's own Context ends at the first signal, which asks it to
// finish what it has begun.
type app struct {
	stdout io.Writer       // results
	stderr io.Writer       // logs and errors
	abort  context.Context // ends at the second signal, which asks it to stop now
}

// execute runs the command line and returns the exit status.
func (a *app) execute(ctx context.Context, args []string) int {
	return a.executeCommands(ctx, a.commands(), args)
}

func (a *app) executeCommands(ctx context.Context, commands []*cobra.Command, args []string) int {
	root := &cobra.Command{
		Use:           "sinkd",
		Short:         "Move Kafka topics into ClickHouse tables, Iceberg tables and Parquet files",
		Version:       currentBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}

	root.AddCommand(commands...)
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.InitDefaultCompletionCmd(args...)

	ran := false
	for _, cmd := range root.Commands() {
		markUsageErrors(cmd, &ran)
	}

	root.InitDefaultHelpCmd()

	// By itself, cobra exits with 0 when asked for help on a command that does not exist.
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}

	for line := range strings.Lines(strings.TrimSpace(err.Error()) + "\n") {
		if ran {
			line = "sinkd: " + display.Text(strings.TrimSuffix(line, "\n")) + "\n" // it may quote a record
		}

		fmt.Fprint(a.stderr, line)
	}

	if !ran {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}

	return exitStatus(err)
}

// markUsageErrors sets ran once a command's own work begins: any error before that is bad usage. It also
// refuses what cobra lets pass, which is a stray argument or an unknown subcommand of a group.
func markUsageErrors(cmd *cobra.Command, ran *bool) {
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}

	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*ran = true
			return run(cmd, args)
		}
	} else if !cmd.Runnable() {
		cmd.RunE = needSubcommand
	}

	for _, sub := range cmd.Commands() {
		markUsageErrors(sub, ran)
	}
}

func needSubcommand(cmd *cobra.Command, _ []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}

	return fmt.Errorf("%s needs one of: %s", cmd.CommandPath(), strings.Join(names, ", "))
}

// logger logs to standard error. Commands that read no configuration pass the zero config.Log.
func (a *app) logger(cfg config.Log) *zap.Logger {
	log, _ := logging.New(cfg, a.stderr)
	return log
}

// jsonLines returns an encoder that writes each value to standard output as one line.
func (a *app) jsonLines() *json.Encoder { return newJSONLines(a.stdout) }

// printable is a command's result that has a form for people as well as one in JSON.
type printable interface{ Print(out io.Writer) error }

func (a *app) print(result printable, asJSON bool) error {
	if asJSON {
		return a.jsonLines().Encode(result)
	}

	return result.Print(a.stdout)
}

func newJSONLines(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)

	return encoder
}
