CREATE DATABASE IF NOT EXISTS `shop` ON CLUSTER 'main';
CREATE TABLE IF NOT EXISTS `shop`.`t` ON CLUSTER 'main' (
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
ENGINE = ReplicatedReplacingMergeTree(rank)
ORDER BY (`id`)
SETTINGS allow_nullable_key = 1, replicated_deduplication_window = 1000, replicated_deduplication_window_seconds = 3600
COMMENT 'Created by sinkd [sinkd:1]';
ALTER TABLE `shop`.`t_local` ON CLUSTER 'main' ADD COLUMN IF NOT EXISTS `n` Int8;
ALTER TABLE `shop`.`t` ON CLUSTER 'main' ADD COLUMN IF NOT EXISTS `n` Int8;
ALTER TABLE `shop`.`t_local` ON CLUSTER 'main' MODIFY COLUMN `id` Int128;
ALTER TABLE `shop`.`t` ON CLUSTER 'main' MODIFY COLUMN `id` Int128;
