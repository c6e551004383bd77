package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS configures the client side of a TLS connection. A nil *TLS means that the key is absent.
type TLS struct {
	CAFile             string `yaml:"ca_file" is:"file" doc:"PEM certificates to trust, in place of the system's roots."`
	CertFile           string `yaml:"cert_file" is:"file" doc:"The client's PEM certificate for mutual TLS, read for each new connection."`
	KeyFile            string `yaml:"key_file" is:"file" doc:"The unencrypted PEM key of cert_file."`
	ServerName         string `yaml:"server_name" doc:"The name to expect in the server's certificate. Default: the host that is dialled."`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" doc:"Accept any certificate. Anyone on the path can then read the traffic."`
}

// Build returns the crypto/tls configuration, or nil for a nil receiver. The client's certificate is
// read at each handshake, so a renewed one needs no restart.
func (t *TLS) Build() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}

	cfg := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         t.ServerName,
		InsecureSkipVerify: t.InsecureSkipVerify,
	}

	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("tls.ca_file: %w", err)
		}

		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca_file: %s holds no PEM certificate; export a JKS, PKCS#12 or DER file as PEM", t.CAFile)
		}
	}

	if t.CertFile != "" {
		if _, err := t.clientCertificate(nil); err != nil {
			return nil, err
		}

		cfg.GetClientCertificate = t.clientCertificate
	}

	return cfg, nil
}

func (t *TLS) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	cert, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("tls.cert_file and key_file: %w; give a PEM certificate and its unencrypted PEM key", err)
	}

	return &cert, nil
}
