package deploy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sinkd/sinkd/test/harness"
)

// startTarget runs sinkd with every series in use, and returns its address. One pipeline writes to
// ClickHouse, one to files, and one retries a server that is down.
func startTarget(t *testing.T) string {
	broker, db, listen := harness.FakeKafka(t), harness.ClickHouse(t), harness.FreeAddr(t)
	topic := broker.Topic(1)
	broker.Produce(topic, 0, `{"id":1}`, `{"id":2,"note":"new"}`)
	harness.StartSinkd(t, "run", "-c", harness.WriteFile(t, "sinkd.yaml", fmt.Sprintf(`
kafka: {brokers: [%q]}
http: {listen: %q}
pipelines:
  - {name: table, topics: [%[3]s], batch: {max_wait: 100ms}, clickhouse: {dsn: %[4]q}}
  - {name: files, topics: [%[3]s], parquet: {url: lake, rotate: {max_age: 100ms}}}
  - {name: down, topics: [%[3]s], clickhouse: {dsn: "clickhouse://%[5]s"}}
`, broker.Addr, listen, topic, db.DSN, harness.FreeAddr(t))))

	broker.WaitCaughtUp("sinkd-table", topic)
	broker.WaitCaughtUp("sinkd-files", topic)

	return listen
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
	labelValues = regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	groupedBy   = regexp.MustCompile(`(?:by|on) \(([\w, ]+)\)`)
	metricName  = regexp.MustCompile(`sinkd_\w+`)
)

func TestDashboardAndAlertsQueryRealSeries(t *testing.T) {
	target := startTarget(t)
	server := startPrometheus(t, target)

	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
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

	for _, variable := range dashboard.Templating.List {
		if parts := labelValues.FindStringSubmatch(variable.Query); parts != nil {
			harness.Must(t, queryFinds(server, variables.Replace(parts[1]), "{{"+parts[2]+"}}"))
		} else if variable.Type == "query" {
			t.Errorf("cannot run %s", variable.Query)
		}
	}

	// The rules' own tests make up their series, so would not notice a metric being renamed.
	for _, rule := range alertRules(t) {
		for clause := range strings.SplitSeq(rule.Expr, "unless") {
			var labels string
			if grouping := groupedBy.FindStringSubmatch(clause); grouping != nil {
				labels = "{{" + strings.ReplaceAll(grouping[1], ", ", "}} {{") + "}}"
			}

			for _, name := range metricName.FindAllString(clause, -1) {
				harness.Must(t, queryFinds(server, name, labels))
			}
		}
	}

	response, err := http.Get("http://" + target + "/metrics")
	harness.Must(t, err)
	defer response.Body.Close()

	exposition, err := io.ReadAll(response.Body)
	harness.Must(t, err)
	runTool(t, string(exposition), "promtool", "check", "metrics")
}
