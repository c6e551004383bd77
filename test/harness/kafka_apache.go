package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const kafkaVersion, kafkaClusterID = "4.4.0", "c2lua2QtdGVzdC1rYWZrYQ"

// The account that a secure server accepts, under PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
const (
	KafkaUser     = "app"
	KafkaPassword = "kafka-test-secret"
)

// KafkaOptions configures a private Apache Kafka.
type KafkaOptions struct {
	// Secure adds the listeners SASLAddr and MutualTLSAddr.
	Secure bool
	// Properties are key=value lines that override the broker's configuration.
	Properties []string
	// Behind adds a listener on the proxy's target, whose clients are told the proxy's address and so stay on it.
	Behind *Proxy
	// ClusterID, 16 bytes in base64, replaces the one that all other servers have.
	ClusterID string
	// Kerberos makes SASLAddr take the tickets of a KDC. Properties must then add GSSAPI to sasl.enabled.mechanisms.
	Kerberos *KDC
}

const kafkaProperties = `process.roles=broker,controller
node.id=1
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=1048576
log.retention.ms=-1
num.network.threads=2
num.io.threads=2
background.threads=2
`

// NewKafka starts a one-node Apache Kafka that the caller must Close. It creates no topic on demand.
func NewKafka(opts KafkaOptions) (*KafkaServer, error) {
	k := &KafkaServer{}
	return k, launch("kafka", func(s *Service) error {
		k.lifecycle = s
		s.ready = k.coordinatesGroups

		if err := k.writeConfig(s, opts); err != nil {
			return err
		}

		jvm, err := kafkaJVM(s)
		if err != nil {
			return err
		}

		args := []string{"kafka.Kafka", s.path("server.properties")}
		if opts.Kerberos != nil {
			args = slices.Insert(args, 0, "-Djava.security.krb5.conf="+s.path("krb5.conf"))
		}

		s.command = func() *exec.Cmd { return jvm(nil, args...) }

		return formatKafka(s, jvm, cmp.Or(opts.ClusterID, kafkaClusterID), 1)
	})
}

func kafkaJVM(s *Service) (program, error) {
	return s.chooseProgram(func() (program, error) {
		jars, err := mavenJars("kafka", "org.apache.kafka:kafka_2.13:"+kafkaVersion, jvmLogger)
		return java(jars), err
	}, "apache/kafka:"+kafkaVersion, append([]string{"java"}, javaArguments("/opt/kafka/libs/*")...)...)
}

func (k *KafkaServer) writeConfig(s *Service, opts KafkaOptions) error {
	var plain, controller, sasl, mutual int
	if err := reservePorts(&plain, &controller, &sasl, &mutual); err != nil {
		return err
	}

	k.Addr = address(plain)
	listeners, security := "PLAINTEXT://"+k.Addr, ""
	if opts.Secure {
		k.SASLAddr, k.MutualTLSAddr = address(sasl), address(mutual)
		listeners += ",SASL://" + k.SASLAddr + ",MUTUAL://" + k.MutualTLSAddr

		var err error
		if security, err = k.securityProperties(s); err != nil {
			return err
		}
	}

	if opts.Kerberos != nil {
		properties, err := opts.Kerberos.admit(s)
		if err != nil {
			return err
		}

		security += properties
	}

	advertised := listeners
	if proxy := opts.Behind; proxy != nil {
		listeners, advertised = listeners+",PROXIED://"+proxy.target, advertised+",PROXIED://"+proxy.Addr
		security += "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL,PROXIED:PLAINTEXT\n"
	}

	return s.write("server.properties", kafkaProperties+security+fmt.Sprintf(`log.dirs=%[1]s
listeners=%[2]s,CONTROLLER://%[3]s
advertised.listeners=%[4]s,CONTROLLER://%[3]s
controller.quorum.voters=1@%[3]s
`, s.path("data"), listeners, address(controller), advertised)+strings.Join(opts.Properties, "\n"))
}

func (k *KafkaServer) securityProperties(s *Service) (_ string, err error) {
	if k.Certs, err = NewCerts(s.Dir); err != nil {
		return "", err
	}

	key, keyErr := os.ReadFile(k.Certs.KeyFile)
	cert, certErr := os.ReadFile(k.Certs.CertFile)

	return fmt.Sprintf(`ssl.keystore.type=PEM
ssl.keystore.location=%[1]s
ssl.truststore.type=PEM
ssl.truststore.location=%[2]s
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=%[3]s.plain.PlainLoginModule required user_%[4]s="%[5]s";
listener.name.sasl.scram-sha-256.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=%[3]s.scram.ScramLoginModule required;
`, s.path("keystore.pem"), k.Certs.CAFile, "org.apache.kafka.common.security", KafkaUser, KafkaPassword),
		errors.Join(keyErr, certErr, s.write("keystore.pem", string(key)+string(cert)))
}

// formatKafka gives the server a formatted log folder. But for the ids, that is the same for every server,
// so it is copied from the cache, which saves a JVM's start.
func formatKafka(s *Service, jvm program, clusterID string, nodeID int) error {
	account := "=[name=" + KafkaUser + ",password=" + KafkaPassword + "]"
	args := []string{"format", "--cluster-id", kafkaClusterID, "--add-scram", "SCRAM-SHA-256" + account, "--add-scram", "SCRAM-SHA-512" + account}

	dir, err := cached(fingerprint("kafka-formatted", fmt.Sprint(kafkaVersion, kafkaProperties, args)), func(dir string) error {
		config := kafkaProperties + fmt.Sprintf("log.dirs=%s\nlisteners=PLAINTEXT://%[2]s,CONTROLLER://%[3]s\ncontroller.quorum.voters=1@%[3]s\n",
			s.path("template"), address(1), address(2)) // the tool demands addresses and uses none
		if err := s.write("template.properties", config); err != nil {
			return err
		}

		if _, err := outputOf(jvm(nil, slices.Concat([]string{"kafka.tools.StorageTool"}, args, []string{"--config", s.path("template.properties")})...)); err != nil {
			return err
		}

		return os.CopyFS(filepath.Join(dir, "data"), os.DirFS(s.path("template")))
	})
	if err != nil {
		return err
	}

	if err := os.CopyFS(s.path("data"), os.DirFS(filepath.Join(dir, "data"))); err != nil {
		return err
	}

	return s.write("data/meta.properties", fmt.Sprintf("version=1\ncluster.id=%s\nnode.id=%d\n", clusterID, nodeID))
}

// coordinatesGroups asks for a group's offsets, which is the last thing that a starting broker can answer.
func (k *KafkaServer) coordinatesGroups() error {
	if err := accepts(k.Addr); err != nil {
		return err
	}

	_, err := k.Committed("probe", "probe")
	return err
}
