package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func connect(t *testing.T, cfg config.Kafka, extra ...kgo.Opt) (context.Context, *kgo.Client) {
	t.Helper()

	opts, err := Options(cfg)
	harness.Must(t, err)
	client, err := kgo.NewClient(append(opts, extra...)...)
	harness.Must(t, err)
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)

	return ctx, client
}

func describeTopic(ctx context.Context, client *kgo.Client, topic string) error {
	topics, err := kadm.NewClient(client).ListTopics(ctx, topic)
	return cmp.Or(err, topics.Error())
}

// unsignedToken is what the broker's default OAUTHBEARER validator takes.
func unsignedToken(life time.Duration) string {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	now := time.Now()
	claims := fmt.Sprintf(`{"sub":%q,"iat":%d,"exp":%d}`, harness.KafkaUser, now.Add(-2*time.Hour).Unix(), now.Add(life).Unix())

	return encode(`{"alg":"none"}`) + "." + encode(claims) + "."
}

// tokenEndpoint echoes a wrong secret, as careless servers do.
func tokenEndpoint(t *testing.T, issued *atomic.Int32) config.URL {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")

		if id, secret, _ := r.BasicAuth(); id != "sinkd" || secret != "right" || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret+r.FormValue("client_secret"))

			return
		}

		issued.Add(1)
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, unsignedToken(time.Hour))
	}))

	t.Cleanup(server.Close)
	return config.URL(server.URL)
}

func TestAgainstApacheKafka(t *testing.T) {
	const loginLasts = 3 * time.Second

	kdc := harness.StartKDC(t)
	broker := harness.StartKafka(t, harness.KafkaOptions{Secure: true, Kerberos: kdc, Properties: []string{
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI",
		`listener.name.sasl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		fmt.Sprint("listener.name.sasl.scram-sha-512.connections.max.reauth.ms=", loginLasts.Milliseconds()),
		"super.users=User:ANONYMOUS",
		"allow.everyone.if.no.acl.found=true",
	}})

	server := broker.Server
	harness.Must(t, server.CreateTopic("open", 1))
	harness.Must(t, server.Produce(&kgo.Record{Topic: "open", Value: []byte("hello")}))

	trust := &config.TLS{CAFile: server.Certs.CAFile}
	at := func(address string, tls *config.TLS, sasl *config.SASL) config.Kafka {
		return config.Kafka{Brokers: []string{address}, TLS: tls, SASL: sasl}
	}

	login := func(mechanism config.Mechanism, password config.Secret) *config.SASL {
		return &config.SASL{Mechanism: mechanism, Username: harness.KafkaUser, Password: password}
	}

	var issued atomic.Int32
	endpoint := tokenEndpoint(t, &issued)
	clientCredentials := func(secret config.Secret) *config.SASL {
		return &config.SASL{Mechanism: config.MechanismOAuthBearer, TokenURL: endpoint, ClientID: "sinkd", ClientSecret: secret, Scopes: []string{"kafka"}}
	}

	tickets, err := kdc.Kinit()
	harness.Must(t, err)

	kerberos := func(sasl config.SASL) config.Kafka {
		sasl.Mechanism, sasl.Krb5ConfigFile = config.MechanismGSSAPI, kdc.ConfigFile
		return at(server.SASLAddr, trust, &sasl)
	}

	scram := at(server.SASLAddr, trust, login(config.MechanismScramSHA512, harness.KafkaPassword))

	for name, cfg := range map[string]config.Kafka{
		"plaintext":           at(server.Addr, nil, nil),
		"mutual TLS":          at(server.MutualTLSAddr, &config.TLS{CAFile: trust.CAFile, CertFile: server.Certs.CertFile, KeyFile: server.Certs.KeyFile}, nil),
		"plain":               at(server.SASLAddr, trust, login(config.MechanismPlain, harness.KafkaPassword)),
		"scram-sha-256":       at(server.SASLAddr, &config.TLS{InsecureSkipVerify: true}, login(config.MechanismScramSHA256, harness.KafkaPassword)),
		"scram-sha-512":       scram,
		"token file":          at(server.SASLAddr, trust, &config.SASL{Mechanism: config.MechanismOAuthBearer, TokenFile: harness.WriteFile(t, "token", unsignedToken(time.Hour)+"\n")}),
		"client credentials":  at(server.SASLAddr, trust, clientCredentials("right")),
		"a keytab":            kerberos(config.SASL{Username: harness.KafkaUser + "@" + harness.KerberosRealm, KeytabFile: kdc.KeytabFile}),
		"a Kerberos password": kerberos(config.SASL{Username: harness.KafkaUser, Password: harness.KafkaPassword}),
		"a ticket cache":      kerberos(config.SASL{TicketCacheFile: tickets}),
	} {
		t.Run("reads with "+name, func(t *testing.T) { follow(t, cfg, "open").expect("hello") })
	}

	t.Run("fetches on after logging in again", func(t *testing.T) {
		harness.Must(t, server.CreateTopic("slow", 1))
		f := follow(t, scram, "slow")

		for _, value := range []string{"before", "after"} {
			harness.Must(t, server.Produce(&kgo.Record{Topic: "slow", Value: []byte(value)}))
			f.expect(value)
			time.Sleep(loginLasts)
		}

		harness.Must(t, f.FetchError(f.partition))
	})

	if got := issued.Load(); got != 1 {
		t.Errorf("one client's connections asked for %d tokens, want 1", got)
	}

	staticAWSCredentials(t)
	stranger := harness.GenerateCerts(t)

	const wrong = "wrong-hunter2"

	for _, c := range []struct {
		name   string
		cfg    config.Kafka
		remedy string
	}{
		{"nothing listens", at(harness.FreeAddr(t), nil, nil), "no broker answers there"},
		{"TLS missing", at(server.SASLAddr, nil, nil), "add tls: {}"},
		{"TLS unwanted", at(server.Addr, trust, nil), "remove kafka.tls"},
		{"unknown authority", at(server.SASLAddr, &config.TLS{}, nil), "set kafka.tls.ca_file"},
		{"other name", at(server.SASLAddr, &config.TLS{CAFile: trust.CAFile, ServerName: "other"}, nil), "kafka.tls.server_name"},
		{"no client certificate", at(server.MutualTLSAddr, trust, nil), "kafka.tls.cert_file"},
		{"untrusted client", at(server.MutualTLSAddr, &config.TLS{CAFile: trust.CAFile, CertFile: stranger.CertFile, KeyFile: stranger.KeyFile}, nil), "kafka.tls.cert_file"},
		{"SASL missing", at(server.SASLAddr, trust, nil), "add kafka.sasl"},
		{"SASL unwanted", at(server.Addr, nil, scram.SASL), "remove kafka.sasl"},
		{"other mechanism", at(server.SASLAddr, trust, &config.SASL{Mechanism: config.MechanismAWSMSKIAM}), "kafka.sasl.mechanism"},
		{"wrong plain password", at(server.SASLAddr, trust, login(config.MechanismPlain, wrong)), "refused the credentials"},
		{"wrong scram password", at(server.SASLAddr, trust, login(config.MechanismScramSHA512, wrong)), "refused the credentials"},
		{"expired token", at(server.SASLAddr, trust, &config.SASL{Mechanism: config.MechanismOAuthBearer, Token: config.Secret(unsignedToken(-time.Hour))}), "refused the credentials"},
		{"wrong Kerberos password", kerberos(config.SASL{Username: harness.KafkaUser, Password: wrong}), "its keytab or password"},
		{"other service", kerberos(config.SASL{TicketCacheFile: tickets, ServiceName: "other"}), "kafka.sasl.service_name"},
		{"no keytab", kerberos(config.SASL{Username: harness.KafkaUser, KeytabFile: harness.WriteFile(t, "keytab", wrong)}), "keytab_file"},
		{"empty ticket cache", kerberos(config.SASL{TicketCacheFile: harness.WriteFile(t, "tickets", "")}), "run kinit again"},
		{"wrong client secret", at(server.SASLAddr, trust, clientCredentials(wrong)), "401 invalid_client; check kafka.sasl.token_url"},
	} {
		t.Run("explains "+c.name, func(t *testing.T) {
			ctx, client := connect(t, c.cfg)

			// A refusal sometimes arrives as a bare reset, which says nothing. The next attempt tells.
			var got string
			for range 5 {
				got = fmt.Sprint(Explain(client.Ping(ctx)))
				if strings.Contains(got, c.remedy) {
					break
				}
			}

			t.Log(got)

			if !strings.Contains(got, c.remedy) || strings.Contains(got, "\n") || strings.Contains(got, wrong) {
				t.Errorf("want one line with %q and no secret", c.remedy)
			}
		})
	}

	t.Run("explains a missing topic and missing ACLs", func(t *testing.T) {
		harness.Must(t, server.Admin(func(ctx context.Context, admin *kadm.Client) error {
			deny := kadm.NewACLs().Deny("User:" + harness.KafkaUser).DenyHosts().Topics("closed").Groups("closed").
				Operations(kadm.OpAll).ResourcePatternType(kadm.ACLPatternLiteral)
			_, err := admin.CreateACLs(ctx, deny)

			return err
		}))

		ctx, client := connect(t, scram)
		for remedy, attempt := range map[string]func() error{
			"create it":                      func() error { return describeTopic(ctx, client, "absent") },
			"Read and Describe on the topic": func() error { return describeTopic(ctx, client, "closed") },
			"Read on the pipeline's group":   func() error { _, err := kadm.NewClient(client).FetchOffsets(ctx, "closed"); return err },
		} {
			harness.Eventually(t, func() error {
				if got := fmt.Sprint(Explain(attempt())); !strings.Contains(got, remedy) {
					return fmt.Errorf("%s lacks %q", got, remedy)
				}

				return nil
			})
		}
	})

	t.Run("explains a KDC that is down", func(t *testing.T) {
		kdc.Stop()

		ctx, client := connect(t, kerberos(config.SASL{Username: harness.KafkaUser, KeytabFile: kdc.KeytabFile}))
		if got := fmt.Sprint(Explain(client.Ping(ctx))); !strings.Contains(got, "no KDC answers") {
			t.Errorf("got %s", got)
		}
	})

	t.Run("reads a rotated password", func(t *testing.T) {
		sasl := login(config.MechanismScramSHA512, "")
		sasl.PasswordFile = harness.WriteFile(t, "password", wrong)

		ctx, client := connect(t, at(server.SASLAddr, trust, sasl))
		if client.Ping(ctx) == nil {
			t.Fatal("the wrong password was accepted")
		}

		harness.Must(t, os.WriteFile(sasl.PasswordFile, []byte(harness.KafkaPassword+"\n"), 0o600))
		harness.Must(t, client.Ping(ctx))
	})
}
