package destination

import (
	"cmp"
	"database/sql"
	"fmt"
	"net"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sinkd/sinkd/internal/config"
)

// SQL runs queries on the server that a ClickHouse sink writes to. Name the database in each of them.
type SQL struct {
	*sql.DB
	// Database is the DSN's, which may be empty and need not exist.
	Database string
}

// OpenSQL reads the settings as the sink does, and contacts nothing.
func OpenSQL(cfg *config.ClickHouse) (*SQL, error) {
	dsn := cfg.DSN.Reveal()
	if strings.HasPrefix(dsn, "https://") && !strings.Contains(dsn, "secure=") {
		if !strings.Contains(dsn, "?") {
			dsn += "?"
		}

		dsn += "&secure=true"
	}

	options, err := clickhouse.ParseDSN(dsn)
	if err != nil {
		// The parser's error may quote the password.
		return nil, fmt.Errorf("%s is not a ClickHouse DSN", cfg.DSN)
	}

	password, err := cfg.Password.OrFile(cfg.PasswordFile)
	if err != nil {
		return nil, fmt.Errorf("clickhouse.password_file: %w", err)
	}

	secure, err := cfg.TLS.Build()
	if err != nil {
		return nil, fmt.Errorf("clickhouse.%w", err)
	}

	if secure != nil && options.TLS != nil {
		secure.ServerName = cmp.Or(secure.ServerName, options.TLS.ServerName)
		secure.InsecureSkipVerify = secure.InsecureSkipVerify || options.TLS.InsecureSkipVerify
	}

	options.TLS, options.Auth.Password = cmp.Or(secure, options.TLS), cmp.Or(password, options.Auth.Password)

	for i, address := range options.Addr {
		if _, _, err := net.SplitHostPort(address); err != nil {
			options.Addr[i] = net.JoinHostPort(strings.Trim(address, "[]"), defaultPort(options))
		}
	}

	database := options.Auth.Database
	options.Auth.Database = ""

	return &SQL{DB: clickhouse.OpenDB(options), Database: database}, nil
}

func defaultPort(options *clickhouse.Options) string {
	switch overHTTP := options.Protocol == clickhouse.HTTP; {
	case overHTTP && options.TLS != nil:
		return "8443"
	case overHTTP:
		return "8123"
	case options.TLS != nil:
		return "9440"
	default:
		return "9000"
	}
}
