CREATE TABLE t
(
    `c00` Int8,
    `c01` UInt32,
    `c02` Int64,
    `c03` Int128,
    `c04` UInt256,
    `c05` Bool,
    `c06` Float32,
    `c07` Float64,
    `c08` Decimal(9, 2),
    `c09` Decimal(38, 10),
    `c10` String,
    `c11` LowCardinality(Nullable(String)),
    `c12` FixedString(3),
    `c13` UUID,
    `c14` IPv4,
    `c15` IPv6,
    `c16` Enum8('a' = -1, 'b' = 2),
    `c17` Date,
    `c18` Date32,
    `c19` DateTime,
    `c20` DateTime64(6, 'Asia/Tokyo'),
    `c21` Nullable(Int32),
    `c22` Array(Nullable(Int16)),
    `c23` Array(Array(LowCardinality(String))),
    `c24` Map(String, Array(UUID)),
    `c25` Tuple(
        a Int32,
        b Nullable(String),
        c Enum8('x' = 3)),
    `c26` JSON,
    `_topic` LowCardinality(String) COMMENT '[sinkd:1 {"role":"topic"}]',
    `_partition` UInt32 COMMENT '[sinkd:1 {"role":"partition"}]',
    `_offset` UInt64 COMMENT '[sinkd:1 {"role":"offset"}]',
    `_timestamp` DateTime64(3, 'UTC') COMMENT '[sinkd:1 {"role":"timestamp"}]',
    INDEX _sinkd_offset _offset TYPE minmax GRANULARITY 1
)
ENGINE = MergeTree
ORDER BY (tuple())
SETTINGS non_replicated_deduplication_window = 1000, index_granularity = 8192
COMMENT 'Created by sinkd [sinkd:1]'
