CREATE TABLE IF NOT EXISTS `shop`.`t` (
  `id` Int64,
  `town` Nullable(String) COMMENT '[sinkd:1 {"aliases":["city"]}]',
  `rank` Int32 DEFAULT 3,
  `_offset` String,
  `_topic` LowCardinality(String) COMMENT '[sinkd:1 {"role":"topic"}]',
  `_partition` Int32 COMMENT '[sinkd:1 {"role":"partition"}]',
  `__offset` Int64 COMMENT '[sinkd:1 {"role":"offset"}]',
  `_timestamp` DateTime64(3, 'UTC') COMMENT '[sinkd:1 {"role":"timestamp"}]',
  INDEX _sinkd_offset `__offset` TYPE minmax GRANULARITY 1
)
ENGINE = MergeTree
ORDER BY (tuple())
SETTINGS non_replicated_deduplication_window = 1000
COMMENT 'Created by sinkd [sinkd:1]';
