package logging

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
)

func TestFormatsAndLevels(t *testing.T) {
	stamp := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)
	for cfg, want := range map[config.Log]string{
		{}:                  `{"level":"info","time":"T","msg":"sent","took":"1.5s"}` + "\n",
		{Format: "console"}: `T INFO sent {"took": "1.5s"}` + "\n",
		{Level: "warn"}:     "",
	} {
		var out bytes.Buffer
		log, _ := New(cfg, &out)
		log.Debug("hidden")
		log.Info("sent", zap.Duration("took", 1500*time.Millisecond))

		if got := stamp.ReplaceAllString(out.String(), "T"); got != want {
			t.Errorf("%+v: got %q, want %q", cfg, got, want)
		}
	}
}

func TestHiddenCharactersAreSpeltOut(t *testing.T) {
	var out bytes.Buffer
	log, _ := New(config.Log{}, &out)
	log.Info("é\x1b\u009b\u202e\U000e0041")

	if got := out.String(); !strings.Contains(got, `"msg":"é\u001b\u009b\u202e\udb40\udc41"`) {
		t.Error(got)
	}
}

func TestSecretsStayOutOfLogs(t *testing.T) {
	sink := config.ClickHouse{DSN: "clickhouse://app:hunter2@db:9000", Password: "hunter2"}
	var out bytes.Buffer
	log, _ := New(config.Log{}, &out)
	log.Info("sink", zap.Any("all", sink), zap.Any("password", sink.Password), zap.Stringer("dsn", sink.DSN))

	if got := out.String(); strings.Contains(got, "hunter2") || !strings.Contains(got, `"dsn":"clickhouse://app:xxxxx@db:9000"`) {
		t.Error(got)
	}
}
