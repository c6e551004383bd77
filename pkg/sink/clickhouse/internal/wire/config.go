package wire

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/clickhouse-go/v2"
)

// Settings are query settings by name.
type Settings map[string]string

// config is a DSN with its defaults filled in.
type config struct {
	*clickhouse.Options
	password func() (string, error)
	settings Settings
	// compressionChosen is set if the DSN has a say, be it for none.
	compressionChosen bool
}

var compressionMethods = map[clickhouse.CompressionMethod]compress.Method{
	clickhouse.CompressionNone: compress.None, clickhouse.CompressionLZ4: compress.LZ4,
	clickhouse.CompressionLZ4HC: compress.LZ4HC, clickhouse.CompressionZSTD: compress.ZSTD,
}

func parseConfig(dsn string, password func() (string, error), secure *tls.Config) (*config, error) {
	_, query, hasQuery := strings.Cut(dsn, "?")
	params, _ := url.ParseQuery(query) // ParseDSN reports what is malformed
	if strings.HasPrefix(dsn, "https://") && !params.Has("secure") {
		if !hasQuery {
			dsn += "?"
		}

		dsn += "&secure=true"
	}

	options, err := clickhouse.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}

	c := &config{Options: options, password: password, settings: Settings{}, compressionChosen: params.Has("compress")}
	if c.Compression != nil {
		if _, ok := compressionMethods[c.Compression.Method]; !ok {
			return nil, errors.New("compress must be lz4, lz4hc, zstd or none")
		}
	}

	c.useTLS(secure)

	for name, value := range options.Settings {
		c.settings[name] = fmt.Sprint(value)
	}

	delete(c.settings, "send_logs_level") // nothing here would read them

	for i, address := range c.Addr {
		if _, _, err := net.SplitHostPort(address); err != nil {
			c.Addr[i] = net.JoinHostPort(strings.Trim(address, "[]"), c.defaultPort())
		}
	}

	c.Auth.Username = cmp.Or(c.Auth.Username, "default")
	c.DialTimeout = cmp.Or(c.DialTimeout, 30*time.Second)
	c.ReadTimeout = cmp.Or(c.ReadTimeout, 5*time.Minute)
	c.ConnMaxLifetime = cmp.Or(c.ConnMaxLifetime, time.Hour)
	c.MaxOpenConns = cmp.Or(max(c.MaxOpenConns, 0), 8)
	c.MaxIdleConns = cmp.Or(max(c.MaxIdleConns, 0), c.MaxOpenConns)

	return c, nil
}

// useTLS adds the DSN's TLS parameters to a copy of the caller's configuration.
func (c *config) useTLS(secure *tls.Config) {
	if secure == nil {
		return
	}

	secure = secure.Clone()
	if c.TLS != nil {
		secure.ServerName = cmp.Or(secure.ServerName, c.TLS.ServerName)
		secure.InsecureSkipVerify = secure.InsecureSkipVerify || c.TLS.InsecureSkipVerify
	}

	c.TLS = secure
}

func (c *config) defaultPort() string {
	switch overHTTP := c.Protocol == clickhouse.HTTP; {
	case overHTTP && c.TLS != nil:
		return "8443"
	case overHTTP:
		return "8123"
	case c.TLS != nil:
		return "9440"
	default:
		return "9000"
	}
}

func (c *config) currentPassword() (string, error) {
	if c.password == nil {
		return c.Auth.Password, nil
	}

	password, err := c.password()
	if err != nil {
		return "", fmt.Errorf("read the password: %w", err)
	}

	return cmp.Or(password, c.Auth.Password), nil
}

// compressor returns nil where data goes as it is: on loopback, compression would only cost CPU at both ends.
func (c *config) compressor(address string) compressor {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)

	switch {
	case !c.compressionChosen && host != "localhost" && !ip.IsLoopback():
		return new(lz4Compressor)
	case c.Compression == nil || c.Compression.Method == clickhouse.CompressionNone:
		return nil
	case c.Compression.Method == clickhouse.CompressionLZ4:
		return new(lz4Compressor)
	default:
		return libraryCompressor{compress.NewWriter(compress.Level(max(c.Compression.Level, 0)), compressionMethods[c.Compression.Method])}
	}
}
