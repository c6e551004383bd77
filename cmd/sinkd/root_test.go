package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
)

// probeCommands end in each of the ways that a real command can.
func probeCommands(a *app) []*cobra.Command {
	failing := func(name string, err error) *cobra.Command {
		return &cobra.Command{Use: name, RunE: func(*cobra.Command, []string) error { return err }}
	}

	names := &cobra.Command{Use: "names"}
	flags := addConfigFlags(names)
	names.RunE = func(*cobra.Command, []string) error {
		cfg, err := flags.load()
		if err != nil {
			return fmt.Errorf("wrapped: %w", err)
		}

		for _, p := range cfg.Pipelines {
			fmt.Fprintf(a.stdout, "[%s]", p.Name)
		}

		_, err = fmt.Fprintln(a.stdout)

		return err
	}

	group := &cobra.Command{Use: "probe"}
	group.AddCommand(names, failing("fail", errors.New("broke")), failing("differ", withStatus(exitDifference, errors.New("differs"))))

	return append(a.commands(), group)
}

func TestExitStatusAndStreams(t *testing.T) {
	t.Chdir(t.TempDir())

	for name, text := range map[string]string{
		"sinkd.yaml": "kafka: {brokers: localhost}\npipelines:\n- {name: a, topics: t, parquet: {url: a}}\n- {name: b, topics: t, parquet: {url: b}}\n",
		"bad.yaml":   "kafka:\n  brokrs: localhost\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"", 0, "Available Commands", ""},
		{"version", 0, "sinkd dev (go", ""},
		{"version --json", 0, `{"version":"dev"`, ""},
		{"--version", 0, "sinkd version dev", ""},
		{"completion bash", 0, "__start_sinkd", ""},
		{"__complete probe names --pipeline=", 0, "a\nb\n", "NoFileComp"},
		{"probe names", 0, "[a][b]\n", ""},
		{"probe names --pipeline a", 0, "[a]\n", ""},
		{"probe fail", 1, "", "sinkd: broke\n"},
		{"probe differ", 3, "", "sinkd: differs\n"},
		{"verson", 2, "", "Did you mean"},
		{"help version", 0, "sinkd version [flags]", ""},
		{"help verson", 2, "", "Did you mean"},
		{"version extra", 2, "", "sinkd version --help"},
		{"version --jsno", 2, "", "unknown flag"},
		{"completion csh", 2, "", `unknown command "csh"`},
		{"probe", 2, "", "needs one of: differ, fail, names"},
		{"probe nothing", 2, "", `unknown command "nothing"`},
		{"probe names -c absent.yaml", 2, "", "absent.yaml: cannot read the configuration"},
		{"probe names -c bad.yaml", 2, "", `bad.yaml, line 2: kafka: unknown key "brokrs"; did you mean "brokers"?`},
		{"probe names --pipeline c", 2, "", `no pipeline is called "c"; the configuration has a, b`},
	} {
		var stdout, stderr bytes.Buffer
		a := &app{stdout: &stdout, stderr: &stderr, abort: t.Context()}
		status := a.executeCommands(t.Context(), probeCommands(a), strings.Fields(c.args))

		holds := func(got *bytes.Buffer, want string) bool {
			return strings.Contains(got.String(), want) && (want == "") == (got.Len() == 0)
		}
		if status != c.status || !holds(&stdout, c.stdout) || !holds(&stderr, c.stderr) {
			t.Errorf("sinkd %s: status %d, stdout %q, stderr %q; want %d, %q, %q", c.args, status, &stdout, &stderr, c.status, c.stdout, c.stderr)
		}
	}
}

func TestOneSignalDrainsAndASecondAborts(t *testing.T) {
	drain, abort := watchSignals()
	send := func(signal syscall.Signal) {
		if err := syscall.Kill(os.Getpid(), signal); err != nil {
			t.Fatal(err)
		}
	}

	send(syscall.SIGTERM)
	<-drain.Done()

	if abort.Err() != nil {
		t.Fatal("the first signal cut the drain short")
	}

	send(syscall.SIGINT)
	<-abort.Done()
}
