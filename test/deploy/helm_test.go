package deploy_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/test/harness"
)

const chart = deploy + "helm/sinkd"

type manifest struct {
	Kind     string
	Metadata struct{ Labels map[string]string }
	Data     map[string]string
	Spec     struct {
		Replicas *int
		Target   struct{ Kind, Name string } `yaml:"scaleTargetRef"`
		Triggers []struct{ Metadata map[string]string }
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

type container struct {
	Env     []struct{ Name string }
	EnvFrom []struct {
		Secret struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Mounts []struct {
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

// render lints the chart and returns its manifests by kind.
func render(t *testing.T, flags ...string) map[string]manifest {
	t.Helper()

	runTool(t, "", "helm", append([]string{"lint", "--strict", chart}, flags...)...)
	text := runTool(t, "", "helm", append([]string{"template", "eu", chart, "--namespace", "data"}, flags...)...)

	manifests := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var m manifest
		err := decoder.Decode(&m)
		if errors.Is(err, io.EOF) {
			return manifests
		}

		harness.Must(t, err)
		manifests[m.Kind] = m
	}
}

// podConfig loads the rendered configuration with only the variables and files that the pod is given.
func podConfig(t *testing.T, manifests map[string]manifest, kind string) *config.Config {
	t.Helper()

	pod := manifests[kind].Spec.Template.Spec.Containers[0]

	env, mounts := map[string]string{}, map[string]bool{}
	for _, variable := range pod.Env {
		env[variable.Name] = "value of " + variable.Name
	}

	for _, source := range pod.EnvFrom {
		if source.Secret.Name != "sinkd-eu" {
			continue
		}

		for name, encoded := range manifests["Secret"].Data {
			value, err := base64.StdEncoding.DecodeString(encoded)
			harness.Must(t, err)
			env[name] = string(value)
		}
	}

	for _, mount := range pod.Mounts {
		mounts[mount.Path] = true
	}

	return loadInContainer(t, []byte(manifests["ConfigMap"].Data["sinkd.yaml"]), env, mounts)
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestChartWithDefaults(t *testing.T) {
	manifests := render(t)
	expect(t, "kinds", fmt.Sprint(slices.Sorted(maps.Keys(manifests))), "[ConfigMap Deployment Service ServiceAccount]")
	cfg := podConfig(t, manifests, "Deployment")
	expect(t, "http", cfg.HTTP, config.HTTP{Listen: ":9480"})
	expect(t, "instance", cfg.Kafka.InstanceID, "")
}

func TestChartWithEverythingOn(t *testing.T) {
	manifests := render(t, "--values", "testdata/values.yaml")
	cfg := podConfig(t, manifests, "StatefulSet")
	expect(t, "http", cfg.HTTP, config.HTTP{Listen: ":9480", Pprof: true})
	expect(t, "instance", cfg.Kafka.InstanceID, "value of POD_NAME")
	expect(t, "TLS", cfg.Kafka.TLS != nil, true)
	expect(t, "pipelines", len(cfg.Pipelines), 1)

	// Helm holds numbers as floats.
	expect(t, "rows", cfg.Pipelines[0].Batch.MaxRows, 5_000_000)
	expect(t, "bytes", cfg.Pipelines[0].Batch.MaxBytes, 128*config.MiB+1)
	expect(t, "password", cfg.Pipelines[0].ClickHouse.Password.Reveal(), "p: #1")

	expect(t, "monitor's label", manifests["ServiceMonitor"].Metadata.Labels["release"], "monitoring")
	scaler := manifests["ScaledObject"].Spec
	expect(t, "replicas", manifests["StatefulSet"].Spec.Replicas, nil)
	expect(t, "target", fmt.Sprint(scaler.Target), "{StatefulSet sinkd-eu}")
	expect(t, "threshold", scaler.Triggers[0].Metadata["threshold"], "1000000")

	runTool(t, "", "promtool", "test", "rules", harness.WriteFile(t, "lag.yml", fmt.Sprintf(`
tests:
  - interval: 1m
    input_series:
      - {series: 'sinkd_lag_records{namespace="data",job="sinkd-eu",table="a",pod="0"}', values: 1}
      - {series: 'sinkd_lag_records{namespace="data",job="sinkd-eu",table="a",pod="1"}', values: 2}
      - {series: 'sinkd_blocked{namespace="data",job="sinkd-eu",table="a"}', values: 0}
      - {series: 'sinkd_lag_records{namespace="data",job="sinkd-eu",table="blocked"}', values: 40}
      - {series: 'sinkd_blocked{namespace="data",job="sinkd-eu",table="blocked"}', values: 1}
      - {series: 'sinkd_lag_records{namespace="data",job="sinkd-us",table="a"}', values: 500}
    promql_expr_test:
      - {expr: %q, eval_time: 0m, exp_samples: [{labels: "{}", value: 3}]}
`, scaler.Triggers[0].Metadata["query"])))
}
