package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sinkd/sinkd/internal/config"
)

const (
	fetchTimeout   = 10 * time.Second
	maxReportBytes = 64 << 20
)

// ParseAddress returns the URL of an instance's /status. It takes that URL, the URL of the instance's root, or a value of http.listen.
func ParseAddress(address string) (*url.URL, error) {
	full := address
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}

	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s is not an instance's address; give host:port, or an http:// URL", config.Redact(address))
	}

	host, hadScheme := u.Hostname(), full == address
	if host == "" || net.ParseIP(host).IsUnspecified() {
		u.Host = net.JoinHostPort("127.0.0.1", cmp.Or(u.Port(), config.DefaultPort))
	} else if u.Port() == "" && !hadScheme {
		u.Host = net.JoinHostPort(host, config.DefaultPort)
	}

	root := strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/status")
	u.Path = root + "/status"
	u.RawPath = ""

	return u, nil
}

// Collect asks the instances at once. The report covers those that answered, and the error names the others.
func Collect(ctx context.Context, urls []*url.URL) (Report, error) {
	reports, failures := make([]Report, len(urls)), make([]error, len(urls))
	var asking sync.WaitGroup
	for i, u := range urls {
		asking.Go(func() {
			shown := u.Scheme + "://" + u.Host + strings.TrimSuffix(u.Path, "/status")

			report, err := fetch(ctx, u)
			if err != nil {
				report = Report{Instances: []Instance{{Error: err.Error()}}}
				failures[i] = fmt.Errorf("%s: %w", shown, err)
			}

			report.Instances[0].URL = shown
			reports[i] = report
		})
	}

	asking.Wait()

	return merge(reports), errors.Join(failures...)
}

func fetch(ctx context.Context, u *url.URL) (Report, error) {
	const remedy = "check that sinkd runs there, and give the address in its http.listen"

	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return Report{}, err
	}

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		// The outer error only repeats the URL, which may hold a secret.
		return Report{}, fmt.Errorf("%w; %s", cmp.Or(errors.Unwrap(err), err), remedy)
	}
	defer response.Body.Close()

	var report Report
	err = json.NewDecoder(io.LimitReader(response.Body, maxReportBytes)).Decode(&report)
	if err != nil || response.StatusCode != http.StatusOK || len(report.Instances) != 1 {
		return Report{}, fmt.Errorf("the answer (%s) is not sinkd's status; %s", response.Status, remedy)
	}

	return report, nil
}
