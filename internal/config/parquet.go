package config

import "time"

// Parquet is a Parquet sink. Pass URL through Router.Expand, and through Redact before showing it.
type Parquet struct {
	URL           string   `yaml:"url" is:"required,template" doc:"Where files go: a path, file://, s3://, gs://, azblob:// or hdfs://."`
	Types         string   `yaml:"types" default:"native" enum:"native,portable" doc:"With portable, a new folder has only the types and names that Spark, Trino and BigQuery read. A folder keeps the form that it was created with."`
	PartitionBy   []string `yaml:"partition_by" doc:"Hive-style directories: a column, or a name and a function of one, such as dt=day(created_at)."`
	Rotate        Rotate   `yaml:"rotate" doc:"All open files are published when any of them reaches one of these."`
	Compression   string   `yaml:"compression" default:"zstd" enum:"zstd,snappy,gzip,none" doc:"The codec for pages."`
	MaxOpenFiles  int      `yaml:"max_open_files" default:"128" min:"1" doc:"The most files that a table has open at once."`
	HadoopConfDir string   `yaml:"hadoop_conf_dir" is:"dir" doc:"The folder that holds core-site.xml and hdfs-site.xml."`
}

// TypesPortable is the value of Parquet.Types that asks for the portable form.
const TypesPortable = "portable"

// Rotate bounds a Parquet file.
type Rotate struct {
	MaxRows  int           `yaml:"max_rows" default:"5000000" min:"1" doc:"Rows in a file."`
	MaxBytes Size          `yaml:"max_bytes" default:"128MiB" min:"1" doc:"Bytes in a file."`
	MaxAge   time.Duration `yaml:"max_age" default:"5m" min:"1ms" doc:"How long a file stays open."`
}
