// Package admin serves the read-only HTTP port, and reads the status of instances from it.
package admin

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/pipeline"
)

// Source is the running daemon.
type Source interface {
	// Gatherer is asked at each scrape.
	Gatherer() prometheus.Gatherer
	Status() []pipeline.Status
	ReloadError() error
}

// Serve listens until stop is called. With no address it does nothing.
func Serve(cfg config.HTTP, version string, source Source) (stop func(), err error) {
	if cfg.Listen == "" {
		return func() {}, nil
	}

	listener, err := net.Listen("tcp", cfg.Listen) //nolint:noctx // binding does not wait
	if err != nil {
		return nil, fmt.Errorf("%w; set http.listen to a free address, or to \"\" for none", err)
	}

	server := &http.Server{Handler: handler(cfg, version, source), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()

	return func() { _ = server.Close() }, nil
}

func handler(cfg config.HTTP, version string, source Source) http.Handler {
	host, _ := os.Hostname() // only shown
	self := Instance{ID: rand.Text(), Host: host, Version: version, Started: time.Now()}
	report := func() Report {
		instance := self
		if err := source.ReloadError(); err != nil {
			instance.ReloadError = err.Error()
		}

		return Report{Instances: []Instance{instance}, Pipelines: source.Status()}
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { servePage(w, report()) })
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		promhttp.HandlerFor(source.Gatherer(), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})

	// Restarting the process mends no outage, so health ignores Kafka and the destinations.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		for _, status := range source.Status() {
			if !status.Joined && !status.Paused {
				http.Error(w, "pipeline "+status.Name+" has not joined its consumer group", http.StatusServiceUnavailable)
				return
			}
		}

		_, _ = fmt.Fprintln(w, "ok")
	})

	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(report())
	})

	if cfg.Pprof {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	}

	return mux
}
