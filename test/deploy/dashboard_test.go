package deploy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sinkd/sinkd/pkg/metrics"
	"github.com/sinkd/sinkd/test/harness"
)

// startTarget serves a pipeline's real instruments with every series in use, and returns its address.
func startTarget(t *testing.T) string {
	registry := prometheus.NewRegistry()
	buffered := prometheus.NewGauge(prometheus.GaugeOpts{Name: "sinkd_buffered_bytes", Help: "Bytes buffered."})
	registry.MustRegister(buffered, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	pipeline, err := metrics.NewPipeline(registry, "orders")
	harness.Must(t, err)
	table := pipeline.Table("orders")
	table.Retried("publish")
	table.CommittedAt(time.Now())
	table.Storage("put", "data", 1, time.Second)
	pipeline.Stage("publish", time.Second)
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func startPrometheus(t *testing.T, target string) string {
	address := harness.FreeAddr(t)
	settings := fmt.Sprintf("scrape_configs: [{job_name: sinkd, scrape_interval: 500ms, static_configs: [{targets: [%q]}]}]", target)
	harness.Start(t, exec.Command(harness.Tool(t, "prometheus"), "--web.listen-address", address,
		"--config.file", harness.WriteFile(t, "prometheus.yml", settings), "--storage.tsdb.path", t.TempDir()))
	return address
}

// queryFinds returns nil if the query gives some series, each with all the labels that legend shows.
func queryFinds(server, query, legend string) error {
	response, err := http.PostForm("http://"+server+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	if len(answer.Data.Result) == 0 {
		return fmt.Errorf("no series for %s %s", query, answer.Error)
	}
	for _, series := range answer.Data.Result {
		for _, label := range legendLabel.FindAllStringSubmatch(legend, -1) {
			if series.Metric[label[1]] == "" {
				return fmt.Errorf("%s lacks the label %s", query, label[1])
			}
		}
	}
	return nil
}

var (
	legendLabel = regexp.MustCompile(`{{(\w+)}}`)
	metricName  = regexp.MustCompile(`sinkd_\w+`)
)

func TestDashboardAndAlertsQueryRealSeries(t *testing.T) {
	target := startTarget(t)
	server := startPrometheus(t, target)

	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	harness.Must(t, json.Unmarshal(read(t, "grafana/sinkd.json"), &dashboard))
	variables := strings.NewReplacer("$pipeline", ".*", "$table", ".*", "$__rate_interval", "1m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, query := range panel.Targets {
			harness.Eventually(t, func() error { return queryFinds(server, variables.Replace(query.Expr), query.LegendFormat) })
		}
	}
	// The rules' own tests make up their series, so would not notice a metric being renamed.
	for _, rule := range alertRules(t) {
		for _, name := range metricName.FindAllString(rule.Expr, -1) {
			harness.Must(t, queryFinds(server, name, "{{pipeline}} {{table}}"))
		}
	}

	response, err := http.Get("http://" + target + "/metrics")
	harness.Must(t, err)
	defer response.Body.Close()
	exposition, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	runTool(t, string(exposition), "promtool", "check", "metrics")
}
