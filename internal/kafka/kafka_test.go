package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/test/harness"
)

func staticAWSCredentials(t *testing.T) {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "test", "AWS_SESSION_TOKEN": "session",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "eu-west-1", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

func TestMSKIAMSignsWithTheSDKsCredentials(t *testing.T) {
	staticAWSCredentials(t)
	mechanism, err := newMechanism(config.SASL{Mechanism: config.MechanismAWSMSKIAM})
	harness.Must(t, err)
	_, message, err := mechanism.Authenticate(t.Context(), "127.0.0.1:9098") // signs, and dials nothing
	harness.Must(t, err)
	var signed map[string]string
	harness.Must(t, json.Unmarshal(message, &signed))

	credential := signed["x-amz-credential"]
	if !strings.HasPrefix(credential, "AKIDTEST/") || !strings.HasSuffix(credential, "/eu-west-1/kafka-cluster/aws4_request") ||
		signed["x-amz-security-token"] != "session" {
		t.Errorf("signed %s", message)
	}
}

func TestExplain(t *testing.T) {
	other := errors.New("other")
	if Explain(nil) != nil || Explain(other).Error() != "other" {
		t.Error("changed an error that it cannot explain")
	}

	err := Explain(Explain(fmt.Errorf("topic a: %w", kerr.UnknownTopicOrPartition)))
	if !errors.Is(err, kerr.UnknownTopicOrPartition) || strings.Count(err.Error(), "create it") != 1 {
		t.Errorf("explained twice: %v", err)
	}

	if got := Remedy(&net.OpError{Op: "dial", Err: &net.DNSError{Name: "kafka"}}); !strings.Contains(got, "does not resolve") {
		t.Errorf("unknown host: %q", got)
	}
}

func TestExplainAnHTTPPort(t *testing.T) {
	web := httptest.NewUnstartedServer(http.NotFoundHandler())
	web.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		}
	}

	web.Start()
	t.Cleanup(web.Close)

	ctx, client := connect(t, config.Kafka{Brokers: []string{web.Listener.Addr().String()}})
	if err := client.Ping(ctx); !strings.Contains(Remedy(err), "not Kafka") {
		t.Error(err)
	}
}

func TestBadCertificateFilesNameTheirKey(t *testing.T) {
	junk := harness.WriteFile(t, "junk", "not PEM")
	for want, tls := range map[string]*config.TLS{
		"kafka.tls.ca_file":   {CAFile: junk},
		"kafka.tls.cert_file": {CertFile: junk, KeyFile: junk},
	} {
		if _, err := Options(config.Kafka{TLS: tls}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestGroupOptions(t *testing.T) {
	cfg := config.Kafka{Brokers: []string{harness.FreeAddr(t)}, SessionTimeout: 6 * time.Second, InstanceID: "pod-0"}
	_, client := connect(t, cfg, GroupOptions(cfg)...)

	got := fmt.Sprint(client.OptValue(kgo.SessionTimeout), client.OptValue(kgo.HeartbeatInterval), client.OptValues(kgo.InstanceID))
	if want := "6s 1s [pod-0 true]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheClientWarnsOnceAndOnlyOfTheUnknown(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	ctx, client := connect(t, config.Kafka{Brokers: []string{harness.FreeAddr(t)}}, WithLogger(zap.New(core)))
	for range 3 {
		if client.Ping(ctx) == nil {
			t.Fatal("reached a broker")
		}
	}

	logger := newLogger(zap.New(core))
	for range 3 {
		logger.Log(kgo.LogLevelWarn, "trouble", "err", errors.New("unheard of"))
	}

	if all := logs.All(); len(all) != 1 || !strings.Contains(fmt.Sprint(all[0].ContextMap()["error"]), "unheard of") {
		t.Errorf("logged %v", all)
	}
}
