package config

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

const redacted = "xxxxx"

// Secret is a password or token. It prints and marshals as a mask; only Reveal and OrFile give it up.
type Secret string

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

// OrFile returns what the file holds right now, without its final line break, or the
// secret itself when file is empty. Call it for each connection, so that rotation needs no restart.
func (s Secret) OrFile(file string) (string, error) {
	if file == "" {
		return string(s), nil
	}

	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("read secret: %w", err)
	}

	return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), nil
}

func (s Secret) String() string {
	if s == "" {
		return ""
	}

	return redacted
}

// Format masks the secret under every verb, %#v and %d included.
func (s Secret) Format(f fmt.State, verb rune) { formatMasked(f, verb, s.String()) }

// MarshalText masks the secret in JSON and YAML.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// URL is a DSN or address that may hold credentials. It prints and marshals through Redact;
// connect with Reveal.
type URL string

// Reveal returns the address with its credentials.
func (u URL) Reveal() string { return string(u) }

func (u URL) String() string { return Redact(string(u)) }

// Format masks credentials under every verb.
func (u URL) Format(f fmt.State, verb rune) { formatMasked(f, verb, u.String()) }

// MarshalText masks credentials in JSON and YAML.
func (u URL) MarshalText() ([]byte, error) { return []byte(u.String()), nil }

func formatMasked(f fmt.State, verb rune, masked string) {
	if verb == 'q' {
		masked = strconv.Quote(masked)
	}

	_, _ = f.Write([]byte(masked))
}

var secretParameter = regexp.MustCompile(`(?i)([?&;](?:[\w.-]*(?:password|passwd|pwd|secret|token|signature|credential|key|proxy)[\w.-]*|sig)=)[^&]*`)

// Redact masks the password and the secret query parameters of a DSN or URL. It does not parse the
// address, because the ones that get reported are often those that do not parse; in doubt it masks more.
func Redact(address string) string {
	address = secretParameter.ReplaceAllString(address, "${1}"+redacted)

	start := 0
	if i := strings.Index(address, "://"); i >= 0 {
		start = i + len("://")
	}

	at := strings.LastIndexByte(address, '@')
	if at < start {
		return address
	}

	colon := strings.IndexByte(address[start:at], ':')
	if colon < 0 {
		return address
	}

	return address[:start+colon+1] + redacted + address[at:]
}
