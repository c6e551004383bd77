// Package deploy_test checks the files under deploy/ with the tools that consume them.
package deploy_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/test/harness"
)

const deploy = "../../deploy/"

func TestMain(m *testing.M) { harness.Main(m) }

// runTool returns the standard output of a tool that must succeed.
func runTool(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()

	var stderr strings.Builder
	cmd := exec.Command(harness.Tool(t, name), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	cmd.Env = append(os.Environ(), "KUBECONFIG="+os.DevNull)

	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", name, args, err, out, &stderr)
	}

	return string(out)
}

func read(t *testing.T, path string) []byte {
	t.Helper()

	data, err := os.ReadFile(deploy + path)
	harness.Must(t, err)

	return data
}

// loadInContainer loads a configuration as a container with these variables and mounts would.
func loadInContainer(t *testing.T, text []byte, env map[string]string, mounts map[string]bool) *config.Config {
	t.Helper()

	cfg, err := config.Host{
		LookupEnv:   func(name string) (string, bool) { value, set := env[name]; return value, set },
		CgroupLimit: func() (uint64, error) { return 1 << 30, nil },
		CheckPath: func(path string, _ bool) error {
			if !mounts[filepath.Dir(path)] {
				return errors.New("not mounted")
			}

			return nil
		},
	}.Parse(text, "/etc/sinkd/sinkd.yaml")

	harness.Must(t, err)

	return cfg
}

func TestComposeStack(t *testing.T) {
	var stack struct {
		Services map[string]struct {
			Environment    map[string]string
			Volumes, Ports []string
		}
	}

	harness.Must(t, yaml.Unmarshal(read(t, "compose/compose.yaml"), &stack))

	for name, service := range stack.Services {
		for _, volume := range service.Volumes {
			if source, _, _ := strings.Cut(volume, ":"); strings.HasPrefix(source, ".") {
				if _, err := os.Stat(deploy + "compose/" + source); err != nil {
					t.Errorf("%s mounts %v", name, err)
				}
			}
		}

		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
		}
	}

	cfg := loadInContainer(t, read(t, "compose/sinkd.yaml"), stack.Services["sinkd"].Environment, nil)
	if advertised := stack.Services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"]; !strings.Contains(advertised, cfg.Kafka.Brokers[0]) {
		t.Errorf("Kafka advertises %s, and sinkd dials %s", advertised, cfg.Kafka.Brokers)
	}

	if cfg.Pipelines[0].ClickHouse.Password.Reveal() != stack.Services["clickhouse"].Environment["CLICKHOUSE_PASSWORD"] {
		t.Error("sinkd and ClickHouse have different passwords")
	}
}

func TestAlertRules(t *testing.T) {
	runTool(t, "", "promtool", "check", "config", deploy+"prometheus/prometheus.yml")
	runTool(t, "", "promtool", "test", "rules", deploy+"prometheus/alerts_test.yml")

	tests := string(read(t, "prometheus/alerts_test.yml"))
	for _, rule := range alertRules(t) {
		if !strings.Contains(tests, "- alertname: "+rule.Alert+"\n") {
			t.Errorf("no test fires %s", rule.Alert)
		}
	}
}

type alertRule struct{ Alert, Expr string }

func alertRules(t *testing.T) []alertRule {
	var file struct{ Groups []struct{ Rules []alertRule } }
	harness.Must(t, yaml.Unmarshal(read(t, "prometheus/alerts.yml"), &file))

	return file.Groups[0].Rules
}
