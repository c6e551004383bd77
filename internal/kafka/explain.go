package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

type explainedError struct {
	err    error
	remedy string
}

func (e *explainedError) Error() string {
	cause := strings.Join(strings.Fields(e.err.Error()), " ")
	if code, ok := errors.AsType[*kerr.Error](e.err); ok {
		cause = strings.Replace(cause, ": "+code.Description, "", 1) // the remedy says it better
	}

	cause = closedGuess.ReplaceAllString(cause, "the broker closed the connection at once")
	cause = sizeGuess.ReplaceAllString(cause, "the reply is not in Kafka's protocol")

	return strings.TrimRight(cause, ".?") + "; " + e.remedy
}

// franz-go's own guesses at a cause, which the remedy would only repeat.
var (
	closedGuess = regexp.MustCompile(`broker closed the connection immediately .*\?`)
	sizeGuess   = regexp.MustCompile(`invalid large response size .*\?`)
)

func (e *explainedError) Unwrap() error { return e.err }

// Explain wraps an error from Kafka so that it reads as one line that ends with the remedy. It returns
// nil, an error that it has explained and one that it knows nothing of as they are. Kafka's errors do
// not name their topic or group, so wrap err with that first.
func Explain(err error) error {
	if _, done := errors.AsType[*explainedError](err); done {
		return err
	}

	if remedy := Remedy(err); remedy != "" {
		return &explainedError{err, remedy}
	}

	return err
}

// ExplainIfOwn is Explain for an error that may be another server's, whose failures to connect look the same.
func ExplainIfOwn(err error) error {
	if _, refused := errors.AsType[*kerr.Error](err); refused || err != nil && ownConnection.MatchString(err.Error()) {
		return Explain(err)
	}

	return err
}

// ownConnection matches a failure of franz-go's dialer, or of the first request that any command makes.
var ownConnection = regexp.MustCompile(`unable to dial|read Kafka's metadata`)

// Remedy returns what an operator can do about an error from Kafka, or "" if it is not known.
func Remedy(err error) string {
	if err == nil {
		return ""
	}

	if explained, ok := errors.AsType[*explainedError](err); ok {
		return explained.remedy
	}

	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return brokerRemedy(code)
	}

	if remedy := tlsRemedy(err); remedy != "" {
		return remedy
	}

	return connectionRemedy(err)
}

func brokerRemedy(code *kerr.Error) string {
	switch code.Code {
	case kerr.SaslAuthenticationFailed.Code:
		return "Kafka refused the credentials: check the username and password, the token or the keytab under kafka.sasl"
	case kerr.UnsupportedSaslMechanism.Code:
		return "set kafka.sasl.mechanism to one that this listener has enabled"
	case kerr.IllegalSaslState.Code:
		return "this listener does not use SASL: remove kafka.sasl, or use the SASL listener's port"
	case kerr.UnknownTopicOrPartition.Code:
		return "the topic does not exist: create it, or correct its name in the configuration"
	case kerr.InvalidTopicException.Code:
		return "correct the topic's name in the configuration"
	case kerr.TopicAuthorizationFailed.Code:
		return "grant sinkd's user the ACLs Read and Describe on the topic, or Write and Describe on a dead-letter topic"
	case kerr.GroupAuthorizationFailed.Code:
		return "grant sinkd's user the ACL Read on the pipeline's group (sinkd-NAME unless group is set), and Describe on a group in start_from"
	case kerr.ClusterAuthorizationFailed.Code:
		return "grant sinkd's user the ACLs Describe and IdempotentWrite on the cluster"
	case kerr.InvalidSessionTimeout.Code:
		return "set kafka.session_timeout between the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms"
	case kerr.FencedInstanceID.Code:
		return "another instance has the same kafka.instance_id: give each its own"
	case kerr.InconsistentGroupProtocol.Code:
		return "another program consumes in this group: stop it, or give the pipeline another group"
	case kerr.MessageTooLarge.Code, kerr.RecordListTooLarge.Code:
		return "raise max.message.bytes on the dead-letter topic"
	case kerr.CorruptMessage.Code, kerr.KafkaStorageError.Code:
		return "the broker cannot read its log: see the broker's own log, and move the partition's leadership to a sound replica"
	case kerr.LeaderNotAvailable.Code:
		return "the partition has no leader: bring back one of its in-sync replicas"
	case kerr.OffsetMetadataTooLarge.Code:
		return "set the brokers' offset.metadata.max.bytes to at least its default, 4096"
	}

	return ""
}

func tlsRemedy(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "the broker's certificate is for another name: use that name in kafka.brokers, or set kafka.tls.server_name"
	}

	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "renew the broker's certificate, or correct this host's clock"
	}

	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "set kafka.tls.ca_file to the authority that signed the broker's certificate"
	}

	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return remedyNoTLS
	}

	// crypto/tls does not export the alerts that it receives.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return "the broker refused the handshake: for mutual TLS, set kafka.tls.cert_file and key_file to a certificate that it trusts"
	}

	return ""
}

const (
	remedyNoTLS    = "this listener does not seem to use TLS: remove kafka.tls, or use the TLS listener's port"
	remedyNeedsTLS = "this listener seems to require TLS: add tls: {} under kafka, with ca_file for a private authority"
)

// connectionRemedy goes by franz-go's wording where it exports no type. The tests against Apache
// Kafka fail if that changes.
func connectionRemedy(err error) string {
	text := err.Error()

	_, closedAtOnce := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case closedAtOnce && strings.Contains(text, "after a dial"):
		return remedyNoTLS
	case closedAtOnce && strings.Contains(text, "SASL"):
		return "this listener seems to require SASL: add kafka.sasl"
	case closedAtOnce:
		// So does a proxy or a container's port with no broker behind it.
		return "check that Kafka is up; if it is, " + remedyNeedsTLS
	case strings.Contains(text, "tls alert record"):
		return remedyNeedsTLS
	case strings.Contains(text, "invalid large response size"), strings.Contains(text, "invalid negative response size"):
		return "what answers there is not Kafka: check the port in kafka.brokers"
	case strings.Contains(text, "OAUTHBEARER authentication failed"):
		return brokerRemedy(kerr.SaslAuthenticationFailed)
	}

	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the broker's name does not resolve here: check kafka.brokers, and the brokers' advertised.listeners"
	}

	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" || strings.Contains(text, "unable to dial") {
		return "no broker answers there: check that Kafka is up, then kafka.brokers and the brokers' advertised.listeners"
	}

	return ""
}
