package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certs is a throw-away authority and a certificate that it signed, as PEM files.
// The certificate serves for localhost and 127.0.0.1, and as a client's.
type Certs struct {
	CAFile, CertFile, KeyFile string

	roots *x509.CertPool
	pair  tls.Certificate
}

// GenerateCerts writes new certificates into a folder that ends with the test.
func GenerateCerts(t testing.TB) *Certs {
	t.Helper()

	certs, err := NewCerts(t.TempDir())
	Must(t, err)

	return certs
}

// NewCerts writes new certificates into dir.
func NewCerts(dir string) (*Certs, error) {
	ca, caKey, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "sinkd test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return nil, err
	}

	leaf, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, caKey)
	if err != nil {
		return nil, err
	}

	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}

	c := &Certs{
		CAFile: filepath.Join(dir, "ca.pem"), CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem"),
		roots: x509.NewCertPool(), pair: tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key},
	}

	c.roots.AddCert(ca)

	return c, errors.Join(
		writePEM(c.CAFile, "CERTIFICATE", ca.Raw), writePEM(c.CertFile, "CERTIFICATE", leaf.Raw), writePEM(c.KeyFile, "PRIVATE KEY", keyDER))
}

// ServerConfig presents the certificate. Set its ClientAuth to demand one in return.
func (c *Certs) ServerConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.pair}, ClientCAs: c.roots}
}

// ClientConfig trusts the authority, and presents the certificate if asked.
func (c *Certs) ClientConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{c.pair}, RootCAs: c.roots}
}

// issue signs the template with the parent's key, or with its own if there is no parent.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}

	if parent == nil {
		parent, parentKey = template, key
	}

	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(48*time.Hour)

	der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)
	if err != nil {
		return nil, nil, err
	}

	cert, err := x509.ParseCertificate(der)

	return cert, key, err
}

func writePEM(path, kind string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
