package wire

import (
	"crypto/tls"
	"testing"
)

func TestDefaultsFollowTheDSN(t *testing.T) {
	for _, c := range []struct {
		dsn        string
		secure     *tls.Config
		address    string
		compressed bool
	}{
		{"clickhouse://localhost/db", nil, "localhost:9000", false},
		{"clickhouse://[::1]:1/db", nil, "[::1]:1", false},
		{"clickhouse://127.0.0.1?compress=true", &tls.Config{}, "127.0.0.1:9440", true},
		{"http://db.example", nil, "db.example:8123", true},
		{"https://db.example?compress=false", nil, "db.example:8443", false},
		{"https://db.example", nil, "db.example:8443", true},
	} {
		config, err := parseConfig(c.dsn, nil, c.secure)
		if err != nil {
			t.Fatalf("%s: %v", c.dsn, err)
		}

		if address, compressed := config.Addr[0], config.compressor(config.Addr[0]) != nil; address != c.address || compressed != c.compressed {
			t.Errorf("%s: address %s, compressed %t", c.dsn, address, compressed)
		}
	}
}
