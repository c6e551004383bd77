package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// KerberosRealm is that of every KDC.
const KerberosRealm = "SINKD.TEST"

const kadmin, brokerPrincipal = "sbin/kadmin.local", "kafka/" + loopback

// One file configures the KDC and its clients, none of which asks DNS anything.
const kerberosConfig = `[libdefaults]
  default_realm = %[1]s
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  udp_preference_limit = 1
[realms]
  %[1]s = {
    kdc = %[2]s
    database_name = %[3]s/principals
    key_stash_file = %[3]s/stash
    kdc_listen = %[2]s
    kdc_tcp_listen = %[2]s
  }
[logging]
  kdc = STDERR
`

// KDC is MIT Kerberos's key server. It knows KafkaUser, who has KafkaPassword, and the brokers on loopback.
type KDC struct {
	*Service
	// ConfigFile is a krb5.conf, and KeytabFile has KafkaUser's keys.
	ConfigFile, KeytabFile string

	programs string
}

// StartKDC starts a KDC that ends with the test.
func StartKDC(t testing.TB) *KDC {
	t.Helper()

	k := &KDC{}
	Must(t, launch("kdc", k.configure))
	closeWithTest(t, "the KDC", k)

	return k
}

func (k *KDC) configure(s *Service) error {
	kinit, err := condaProgram("kinit")
	if err != nil {
		return err
	}

	port, err := ReservePort()
	if err != nil {
		return err
	}

	k.Service, k.programs = s, filepath.Dir(filepath.Dir(kinit))
	k.ConfigFile, k.KeytabFile = s.path("krb5.conf"), s.path("user.keytab")
	s.ready = func() error { return accepts(address(port)) }
	s.command = func() *exec.Cmd { return k.program("sbin/krb5kdc", "-n") }

	return cmp.Or(
		s.write("krb5.conf", fmt.Sprintf(kerberosConfig, KerberosRealm, address(port), s.Dir)),
		k.run("sbin/kdb5_util", "create", "-s", "-P", "master"),
		k.run(kadmin, "addprinc", "+requires_preauth", "-pw", KafkaPassword, KafkaUser),
		k.run(kadmin, "ktadd", "-norandkey", "-k", k.KeytabFile, KafkaUser),
		k.run(kadmin, "addprinc", "-randkey", brokerPrincipal),
	)
}

func (k *KDC) program(name string, args ...string) *exec.Cmd {
	return localProgram(filepath.Join(k.programs, name))([]string{"KRB5_CONFIG=" + k.ConfigFile, "KRB5_KDC_PROFILE=" + k.ConfigFile}, args...)
}

func (k *KDC) run(name string, args ...string) error {
	_, err := outputOf(k.program(name, args...))
	return err
}

// Kinit logs KafkaUser in, and returns the path of the ticket cache.
func (k *KDC) Kinit() (string, error) {
	return k.path("tickets"), k.run("bin/kinit", "-k", "-t", k.KeytabFile, "-c", "FILE:"+k.path("tickets"), KafkaUser)
}

const kerberosBrokerProperties = `sasl.kerberos.service.name=kafka
listener.name.sasl.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \
  useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="%s@%s";
`

// admit gives a broker its keys and the realm's configuration, in its own folder, and returns its properties.
func (k *KDC) admit(broker *Service) (string, error) {
	config, err := os.ReadFile(k.ConfigFile)
	keytab := broker.path("broker.keytab")

	return fmt.Sprintf(kerberosBrokerProperties, keytab, brokerPrincipal, KerberosRealm),
		cmp.Or(err, broker.write("krb5.conf", string(config)), k.run(kadmin, "ktadd", "-norandkey", "-k", keytab, brokerPrincipal))
}
