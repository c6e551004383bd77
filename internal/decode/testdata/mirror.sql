CREATE TABLE IF NOT EXISTS `shop`.`orders` (
  `id` Int64,
  `customer_id` Int32,
  `sku` String,
  `title` String,
  `status` String,
  `country` String,
  `qty` Int32,
  `price` Decimal(16, 2),
  `discount` Float64,
  `is_gift` Bool,
  `note` Nullable(String),
  `order_uuid` UUID,
  `created_at` DateTime64(6, 'UTC'),
  `updated_at` DateTime64(3, 'UTC'),
  `ship_date` Date32,
  `tags` Array(Nullable(String)),
  `warehouse` Int32,
  `_version` UInt64 COMMENT '[sinkd:1 {"role":"version"}]',
  `is_deleted` UInt8 COMMENT '[sinkd:1 {"role":"deleted"}]',
  `_source_position` UInt64 COMMENT '[sinkd:1 {"role":"source_position"}]',
  `_source_time` DateTime64(3, 'UTC') COMMENT '[sinkd:1 {"role":"source_time"}]',
  `_topic` LowCardinality(String) COMMENT '[sinkd:1 {"role":"topic"}]',
  `_partition` UInt32 COMMENT '[sinkd:1 {"role":"partition"}]',
  `_offset` UInt64 COMMENT '[sinkd:1 {"role":"offset"}]',
  `_timestamp` DateTime64(3, 'UTC') COMMENT '[sinkd:1 {"role":"timestamp"}]',
  INDEX _sinkd_offset `_offset` TYPE minmax GRANULARITY 1,
  INDEX _sinkd_source `_source_position` TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(`_version`, `is_deleted`)
ORDER BY (`id`)
SETTINGS allow_nullable_key = 1, non_replicated_deduplication_window = 1000
COMMENT 'Created by sinkd [sinkd:1]'
