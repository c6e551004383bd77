package config

// ClickHouse is a ClickHouse sink. Pass Database and Table through Router.Expand.
type ClickHouse struct {
	DSN          URL               `yaml:"dsn" is:"required" doc:"clickhouse://user@host:9000/database, or http(s)://. Takes clickhouse-go's parameters; any other parameter is a query setting."`
	Password     Secret            `yaml:"password" doc:"The password, in place of one in the DSN."`
	PasswordFile string            `yaml:"password_file" is:"file" doc:"A file that holds the password."`
	TLS          *TLS              `yaml:"tls" doc:"Turns on TLS; an empty mapping trusts the system's roots."`
	Database     string            `yaml:"database" is:"template" doc:"The database. Default: the DSN's."`
	Table        string            `yaml:"table" is:"template" doc:"The table. Default: the topic's name; with Debezium, its last segment."`
	CreateTables bool              `yaml:"create_tables" default:"true" doc:"Create a table that is missing. If false, its topics wait for it."`
	Cluster      string            `yaml:"cluster" doc:"Run DDL ON CLUSTER with this name. Default: a new table goes to the cluster in which the server has replicas, if any."`
	Distributed  bool              `yaml:"distributed" doc:"Create a missing table as a Distributed one, over a table named TABLE_local on each shard."`
	Engine       string            `yaml:"engine" doc:"The ENGINE of a table that sinkd creates."`
	OrderBy      []string          `yaml:"order_by" doc:"The ORDER BY expressions of a table that sinkd creates."`
	PartitionBy  string            `yaml:"partition_by" doc:"The PARTITION BY expression of a table that sinkd creates."`
	TTL          string            `yaml:"ttl" doc:"The TTL expression of a table that sinkd creates."`
	Settings     map[string]string `yaml:"settings" doc:"The SETTINGS of a table that sinkd creates."`
}
