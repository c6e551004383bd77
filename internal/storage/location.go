package storage

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Location is a storage URL, taken apart and checked.
type Location struct {
	Scheme string // file, s3, gs, azblob or hdfs
	Host   string // a bucket, a container, or HDFS's namenodes or name service
	User   string // HDFS only
	Path   string // a folder on disk; otherwise a name, with no slash at either end
	Params url.Values
}

// ParseURL reads a path or a storage URL, contacting nothing. The path is taken as written, with
// no percent-decoding, because Hive folders hold percent signs. Errors are ErrBadURL, and never
// quote a part that could hold a secret.
func ParseURL(raw string) (Location, error) {
	scheme, rest, ok := strings.Cut(raw, "://")
	if !ok {
		if raw == "" {
			return Location{}, fmt.Errorf("%w: it is empty; give a folder, or a URL such as s3://bucket/folder", ErrBadURL)
		}

		if scheme, _, ok := strings.Cut(raw, ":/"); ok && slices.Contains(schemes, scheme) {
			return Location{}, fmt.Errorf("%w: %s: must be followed by two slashes", ErrBadURL, scheme)
		}

		return Location{Scheme: "file", Path: raw}, nil
	}

	loc := Location{Scheme: strings.ToLower(scheme)}
	if !slices.Contains(schemes, loc.Scheme) {
		return Location{}, fmt.Errorf("%w: unknown scheme %q; use a path, file://, s3://, gs://, azblob:// or hdfs://", ErrBadURL, scheme)
	}

	rest, query, _ := strings.Cut(rest, "?")
	loc.Host, loc.Path, _ = strings.Cut(rest, "/")
	if user, host, ok := strings.Cut(loc.Host, "@"); ok && loc.Scheme == "hdfs" && !strings.Contains(user, ":") {
		loc.User, loc.Host = user, host
	}

	// A secret key may hold a slash, which leaves the colon before it in the host.
	if loc.Scheme == "hdfs" && !namenodes.MatchString(loc.Host) {
		return Location{}, fmt.Errorf("%w: write hdfs://host:port/path or hdfs://user@host:port/path, with no password", ErrBadURL)
	}

	if loc.Scheme != "hdfs" && strings.ContainsAny(loc.Host, ":@") {
		return Location{}, fmt.Errorf("%w: %s:// takes no credentials or port; put credentials in the environment, and an S3 server's address in ?endpoint=", ErrBadURL, loc.Scheme)
	}

	var err error
	if loc.Params, err = url.ParseQuery(query); err != nil {
		return Location{}, fmt.Errorf("%w: write parameters as ?name=value&name=value, with %%, & and ; percent-encoded", ErrBadURL)
	}

	if loc.Scheme == "file" {
		return fileLocation(loc)
	}

	if loc.Host == "" && loc.Scheme != "hdfs" {
		return Location{}, fmt.Errorf("%w: no bucket; write %s://bucket/folder", ErrBadURL, loc.Scheme)
	}

	loc.Path = strings.TrimRight(loc.Path, "/")
	if CheckName(loc.Path) != nil {
		return Location{}, fmt.Errorf(`%w: its path has an empty, "." or ".." part; remove it`, ErrBadURL)
	}

	return loc, nil
}

var (
	schemes   = []string{"file", "s3", "gs", "azblob", "hdfs"}
	namenodes = regexp.MustCompile(`^(([\w.-]+|\[[[:xdigit:]:.]+\])(:\d+)?(,|$))*$`)
)

func fileLocation(loc Location) (Location, error) {
	if loc.Host != "" && loc.Host != "localhost" {
		return Location{}, fmt.Errorf("%w: write file:///absolute/path with three slashes, or a plain path", ErrBadURL)
	}

	loc.Host, loc.Path = "", "/"+loc.Path
	return loc, loc.AllowParams()
}

// AllowParams refuses any parameter that is not one of known.
func (l Location) AllowParams(known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(l.Params)) {
		if len(known) == 0 {
			return fmt.Errorf("%w: unknown parameter %q; %s:// takes none", ErrBadURL, name, l.Scheme)
		}

		if !slices.Contains(known, name) {
			return fmt.Errorf("%w: unknown parameter %q; %s:// takes %s", ErrBadURL, name, l.Scheme, strings.Join(known, ", "))
		}
	}

	return nil
}

// String returns the URL without its user and parameters.
func (l Location) String() string {
	if l.Scheme == "file" {
		return l.Path
	}

	return l.Scheme + "://" + l.Host + "/" + l.Path
}
