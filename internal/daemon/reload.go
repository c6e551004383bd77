package daemon

import (
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/sinkd/sinkd/internal/config"
	"github.com/sinkd/sinkd/internal/daemon/logging"
)

// inputs are all that a pipeline was built from. It restarts exactly when they change.
type inputs struct {
	pipeline config.Pipeline
	kafka    config.Kafka
	registry *config.SchemaRegistry
	// files has a digest of each file that is read only at the start. Passwords and client certificates are read for each connection.
	files [][sha256.Size]byte
}

func inputsOf(all *config.Config, cfg config.Pipeline) inputs {
	in := inputs{pipeline: cfg, kafka: all.Kafka}

	paths := []string{cfg.Schema.File, caFile(all.Kafka.TLS)}
	if all.SchemaRegistry != nil && cfg.UsesRegistry() {
		in.registry = all.SchemaRegistry
		paths = append(paths, caFile(all.SchemaRegistry.TLS))
	}

	switch {
	case cfg.ClickHouse != nil:
		paths = append(paths, caFile(cfg.ClickHouse.TLS))
	case cfg.Iceberg != nil:
		paths = append(paths, caFile(cfg.Iceberg.TLS))
	case cfg.Parquet.HadoopConfDir != "":
		dir := cfg.Parquet.HadoopConfDir
		paths = append(paths, filepath.Join(dir, "core-site.xml"), filepath.Join(dir, "hdfs-site.xml"))
	}

	for _, path := range paths {
		var data []byte
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // reading a pipe would use it up
			data, _ = os.ReadFile(path) // assembling reports what cannot be read
		}

		in.files = append(in.files, sha256.Sum256(data))
	}

	return in
}

func caFile(tls *config.TLS) string {
	if tls == nil {
		return ""
	}

	return tls.CAFile
}

// plan returns all of a configuration's pipelines. It reuses each running one whose inputs are the same, and assembles the fresh ones.
// It starts and stops nothing.
func (d *Daemon) plan(cfg *config.Config) (all, fresh []*assembled, err error) {
	for _, entry := range cfg.Pipelines {
		in := inputsOf(cfg, entry)

		unchanged := slices.IndexFunc(d.pipelines, func(p *assembled) bool { return reflect.DeepEqual(p.inputs, in) && p.isRunning() })
		if unchanged >= 0 {
			all = append(all, d.pipelines[unchanged])
			continue
		}

		p, err := d.assemble(cfg, entry)
		if err != nil {
			closeAll(fresh)
			return nil, nil, err
		}

		p.inputs = in
		all = append(all, p)
		fresh = append(fresh, p)
	}

	return all, fresh, nil
}

// reload applies the whole of the configuration as it is now, or none of it.
func (d *Daemon) reload(drain, abort context.Context) {
	log := d.options.Log
	if d.options.UntilCaughtUp || drain.Err() != nil {
		log.Warn("the reload is ignored, as this process is about to end")
		return
	}

	cfg, err := d.options.Load()

	var all, fresh []*assembled
	if err == nil {
		all, fresh, err = d.plan(cfg)
	}

	if err != nil {
		d.mu.Lock()
		d.reloadError = err
		d.mu.Unlock()

		log.Error("the reload was refused, and the configuration before it keeps running", zap.Error(err))

		return
	}

	d.applyProcessKeys(cfg)

	// All stop before any starts, because a group may have passed from one name to another.
	retired := slices.DeleteFunc(slices.Clone(d.pipelines), func(p *assembled) bool { return slices.Contains(all, p) })
	stop(retired, cfg.ShutdownTimeout)

	d.mu.Lock()
	d.config = cfg
	d.pipelines = all
	d.reloadError = nil
	d.mu.Unlock()

	closeAll(retired)
	d.start(drain, abort, fresh)

	log.Info("reloaded",
		zap.Strings("stopped", names(retired)), zap.Strings("started", names(fresh)), zap.Int("unchanged", len(all)-len(fresh)))
}

// applyProcessKeys applies the keys that belong to no pipeline, and puts back in cfg those that only a restart can change.
func (d *Daemon) applyProcessKeys(cfg *config.Config) {
	if cfg.HTTP != d.config.HTTP || cfg.Log.Format != d.config.Log.Format {
		d.options.Log.Warn("a change to http or log.format waits for a restart")
		cfg.HTTP, cfg.Log.Format = d.config.HTTP, d.config.Log.Format
	}

	d.options.Level.SetLevel(logging.Level(cfg.Log))
	LimitMemory(&d.budget, cfg.MemoryLimit)
}

// stop gives pipelines some time to deliver what they have read. Their successors read the rest again.
func stop(pipelines []*assembled, timeout time.Duration) {
	for _, p := range pipelines {
		p.drain()

		deadline := time.AfterFunc(timeout, p.abort)
		defer deadline.Stop()
	}

	for _, p := range pipelines {
		<-p.ended
	}
}

func closeAll(pipelines []*assembled) {
	for _, p := range pipelines {
		p.close()
	}
}

func names(pipelines []*assembled) (list []string) {
	for _, p := range pipelines {
		list = append(list, p.Config.Name)
	}

	return list
}
