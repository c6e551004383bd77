package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	krb5config "github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/kerberos"

	"github.com/sinkd/sinkd/internal/config"
)

// kerberosMechanism explains the failures of franz-go's.
type kerberosMechanism struct{ sasl.Mechanism }

// newKerberos logs in for each connection, so that it follows new keys and has no ticket to renew.
func newKerberos(cfg config.SASL) sasl.Mechanism {
	return kerberosMechanism{kerberos.Kerberos(func(context.Context) (kerberos.Auth, error) {
		user, err := newKerberosClient(cfg)
		return kerberos.Auth{Client: user, Service: cmp.Or(cfg.ServiceName, "kafka")}, err
	})}
}

func (k kerberosMechanism) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	session, first, err := k.Mechanism.Authenticate(ctx, host)
	if _, explained := errors.AsType[*explainedError](err); err != nil && !explained {
		err = &explainedError{fmt.Errorf("get a Kerberos ticket for the broker %s: %w", host, err), kerberosRemedy(err)}
	}

	return session, first, err
}

// kerberosRemedy goes by the wording, since the library keeps no error's type.
func kerberosRemedy(err error) string {
	text := err.Error()

	switch {
	case strings.Contains(text, "S_PRINCIPAL_UNKNOWN"):
		return "the KDC knows no such broker: check kafka.sasl.service_name, and that kafka.brokers has the host names of the brokers' principals"
	case strings.Contains(text, "SKEW"):
		return "correct this host's clock"
	case strings.Contains(text, "Networking_Error") && !strings.Contains(text, "KRB Error"):
		return "no KDC answers: check the realm's kdc in the Kerberos configuration"
	default:
		return "check kafka.sasl.username and its keytab or password, or run kinit again"
	}
}

func newKerberosClient(cfg config.SASL) (*client.Client, error) {
	realms, err := krb5config.Load(cmp.Or(cfg.Krb5ConfigFile, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	if _, harmless := errors.AsType[krb5config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, &explainedError{fmt.Errorf("read the Kerberos configuration: %w", err), "check kafka.sasl.krb5_config_file"}
	}

	// Active Directory does not answer the library's offer of FAST.
	noFAST := client.DisablePAFXFAST(true)

	name, realm, _ := strings.Cut(cfg.Username, "@")
	realm = cmp.Or(realm, realms.LibDefaults.DefaultRealm)

	switch {
	case cfg.TicketCacheFile != "":
		tickets, err := loadTicketCache(cfg.TicketCacheFile)
		if err != nil {
			return nil, &explainedError{fmt.Errorf("read the ticket cache: %w", err), "check kafka.sasl.ticket_cache_file, or run kinit again"}
		}

		return client.NewFromCCache(tickets, realms, noFAST)
	case cfg.KeytabFile != "":
		keys, err := keytab.Load(cfg.KeytabFile)
		if err != nil {
			// The library's error may quote the file's bytes.
			return nil, &explainedError{fmt.Errorf("%s cannot be read as a keytab", cfg.KeytabFile), "check kafka.sasl.keytab_file"}
		}

		return client.NewWithKeytab(name, realm, keys, realms, noFAST), nil
	default:
		password, err := readSecret(cfg.Password, cfg.PasswordFile, "password")
		return client.NewWithPassword(name, realm, password, realms, noFAST), err
	}
}

// loadTicketCache survives a file that kinit is in the middle of writing, on which the library panics.
func loadTicketCache(path string) (tickets *credentials.CCache, err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%s is cut short", path)
		}
	}()

	return credentials.LoadCCache(path)
}
