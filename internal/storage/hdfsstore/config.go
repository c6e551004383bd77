// Package hdfsstore is the storage.Store of an HDFS cluster.
package hdfsstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"

	"github.com/sinkd/sinkd/internal/storage"
)

const defaultPort = "8020"

// A Config is all that a store needs, so that no file is read again for a write or a reconnect.
type Config struct {
	URL  string
	Root string
	// Client holds the namenodes and the user.
	Client hdfs.ClientOptions
	// TokenFile is read at each connection, as its owner may replace it.
	TokenFile string
	// BlockSize and Replication are 0 for the namenode's defaults.
	BlockSize   int64
	Replication int
	Umask       fs.FileMode
}

// Resolve reads Hadoop's XML files, from the parameter conf_dir or else from where Hadoop looks.
// The host is a name service of theirs, a list of namenodes, or empty for fs.defaultFS.
func Resolve(loc storage.Location) (Config, error) {
	if err := loc.AllowParams("conf_dir", "user"); err != nil {
		return Config{}, err
	}

	conf, err := loadXML(loc.Params.Get("conf_dir"))
	var c Config
	if err == nil {
		c, err = configure(loc, conf)
	}

	if err != nil {
		return Config{}, fmt.Errorf("%w: %s: %w", storage.ErrBadURL, loc, err)
	}

	return c, nil
}

func loadXML(dir string) (conf hadoopconf.HadoopConf, err error) {
	if dir == "" {
		conf, err = hadoopconf.LoadFromEnvironment()
	} else if conf, err = hadoopconf.Load(dir); conf == nil && err == nil {
		return nil, fmt.Errorf("conf_dir %s holds no core-site.xml or hdfs-site.xml", dir)
	}

	if err != nil {
		return nil, fmt.Errorf("read Hadoop's XML files: %w", err)
	}

	for name, value := range conf {
		conf[name] = strings.TrimSpace(value)
	}

	return conf, nil
}

func configure(loc storage.Location, conf hadoopconf.HadoopConf) (Config, error) {
	c := Config{
		URL: loc.String(), Root: "/" + loc.Path,
		Client: hdfs.ClientOptionsFromConf(conf), TokenFile: os.Getenv("HADOOP_TOKEN_FILE_LOCATION"),
	}
	if c.Client.KerberosClient != nil && c.TokenFile == "" {
		return c, errors.New("the cluster uses Kerberos; fetch a delegation token with `hdfs fetchdt` and name its file in HADOOP_TOKEN_FILE_LOCATION")
	}

	c.Client.KerberosClient = nil

	if loc.Host != "" {
		c.Client.Addresses = conf.NamenodesForNameservice(loc.Host)
		if c.Client.Addresses == nil {
			c.Client.Addresses = strings.Split(loc.Host, ",")
		}
	}

	if len(c.Client.Addresses) == 0 {
		return c, fmt.Errorf("no namenode; write hdfs://host:%s/path, or set HADOOP_CONF_DIR", defaultPort)
	}

	for i, address := range c.Client.Addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			c.Client.Addresses[i] = address + ":" + defaultPort
		}
	}

	c.Client.User = cmp.Or(loc.User, loc.Params.Get("user"), os.Getenv("HADOOP_USER_NAME"))
	if c.Client.User == "" {
		current, err := user.Current()
		if err != nil {
			return c, fmt.Errorf("%w; add ?user=NAME or set HADOOP_USER_NAME", err)
		}

		c.Client.User = current.Username
	}

	return c, c.readFileSettings(conf)
}

func (c *Config) readFileSettings(conf hadoopconf.HadoopConf) (err error) {
	size := strings.ToLower(cmp.Or(conf["dfs.blocksize"], "0"))
	shift := 10 * (strings.IndexByte("kmg", size[len(size)-1]) + 1)

	if c.BlockSize, err = strconv.ParseInt(strings.TrimRight(size, "kmg"), 10, 64); err != nil {
		return fmt.Errorf("dfs.blocksize is %q; give bytes, or a size such as 128m", size)
	}

	c.BlockSize <<= shift

	if c.Replication, err = strconv.Atoi(cmp.Or(conf["dfs.replication"], "0")); err != nil {
		return fmt.Errorf("dfs.replication is %q; give a number", conf["dfs.replication"])
	}

	umask, err := strconv.ParseUint(cmp.Or(conf["fs.permissions.umask-mode"], "022"), 8, 9)
	if err != nil {
		return fmt.Errorf("fs.permissions.umask-mode is %q; give it in octal, such as 022", conf["fs.permissions.umask-mode"])
	}

	c.Umask = fs.FileMode(umask)

	return nil
}
