CREATE TABLE _sinkd_backfill
(
    `target` String COMMENT 'The UUID of the table',
    `file` String COMMENT 'Empty in the rows of a run',
    `unit` String COMMENT 'The deduplication token',
    `state` Enum8('running' = 1, 'ended' = 2, 'intended' = 3, 'withdrawn' = 4, 'loaded' = 5, 'forgotten' = 6),
    `run` UInt64,
    `place` UInt32,
    `from_row` Int64,
    `to_row` Int64,
    `file_rows` Int64,
    `size` Int64,
    `modified` Int64,
    `digest` String,
    `table` String,
    `at` DateTime DEFAULT now()
)
ENGINE = MergeTree
ORDER BY (target, file, unit)
SETTINGS index_granularity = 8192
COMMENT 'Progress of sinkd backfill, format 1';
INSERT INTO _sinkd_backfill VALUES
('TARGET','','','running',4928409402,0,0,0,0,0,0,'','t','2026-12-25 08:11:51'),
('TARGET','','','ended',4928409402,0,0,0,0,0,0,'','t','2026-12-25 08:11:51'),
('TARGET','FOLDER/forgotten.parquet','backfill-CQXGX3BWAWLVARPI6NTKEDESEW','intended',4928409402,0,0,2,2,6636,1798186288326378059,'ef73113a828414d3427a909f29d17883','t','2026-12-25 08:11:51'),
('TARGET','FOLDER/forgotten.parquet','backfill-CQXGX3BWAWLVARPI6NTKEDESEW','loaded',4928409402,0,0,2,2,6636,1798186288326378059,'ef73113a828414d3427a909f29d17883','t','2026-12-25 08:11:51'),
('TARGET','FOLDER/forgotten.parquet','backfill-CQXGX3BWAWLVARPI6NTKEDESEW','forgotten',4928409402,0,0,0,0,0,0,'','','2026-12-25 08:11:52'),
('TARGET','','','running',9905895373,0,0,0,0,0,0,'','t','2026-12-25 08:11:52'),
('TARGET','','','ended',9905895373,0,0,0,0,0,0,'','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/loaded.parquet','backfill-CJ2AYZIUR3VVE4NPLDXQREZQHM','intended',9905895373,0,0,2,2,6637,1798186311950337109,'7a60b0fb852d8d3d509391ade106c633','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/loaded.parquet','backfill-CJ2AYZIUR3VVE4NPLDXQREZQHM','loaded',9905895373,0,0,2,2,6637,1798186311950337109,'7a60b0fb852d8d3d509391ade106c633','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/withdrawn.parquet','backfill-TMHE34AUW3FZ54UD2H4ZPPWYYX','intended',9905895373,0,0,2,2,6637,1798186311954133764,'b8715bb6885fd903572c40cb3ef460ab','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/loaded.parquet','backfill-TMHE34AUW3FZ54UD2H4ZPPWYYX','intended',9905895373,1,0,2,2,6637,1798186311950337109,'7a60b0fb852d8d3d509391ade106c633','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/withdrawn.parquet','backfill-TMHE34AUW3FZ54UD2H4ZPPWYYX','withdrawn',9905895373,0,0,2,2,6637,1798186311954133764,'b8715bb6885fd903572c40cb3ef460ab','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/loaded.parquet','backfill-TMHE34AUW3FZ54UD2H4ZPPWYYX','withdrawn',9905895373,1,0,2,2,6637,1798186311950337109,'7a60b0fb852d8d3d509391ade106c633','t','2026-12-25 08:11:52'),
('TARGET','','','running',15751984982,0,0,0,0,0,0,'','t','2026-12-25 08:11:52'),
('TARGET','FOLDER/intended.parquet','backfill-MUN3RGATCL77IPZWMG3POCXTHA','intended',15751984982,0,0,2,2,6637,1798186312381536192,'8330d54d8dbba2577afcb731b0943d9e','t','2026-12-25 08:11:52')
