"""Writes the same rows with pyarrow and DuckDB in many ways, under argv[1]/way=NAME/, and prints them as JSON lines."""
import base64, datetime, decimal, json, os, random, sys

import duckdb, pyarrow as pa, pyarrow.parquet as pq

ROWS = 700
rng = random.Random(1)
decimal.getcontext().prec = 80
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


def between(low, high):
    return lambda: rng.choice([low, high, 0, rng.randint(low, high), rng.randint(low, high)])


def maybe(make):
    return lambda: None if rng.random() < 0.2 else make()


def several(make):
    return lambda: [make() for _ in range(rng.choice([0, 1, 2, 9]))]


def decimals(digits, scale):
    unscaled = between(1 - 10**digits, 10**digits - 1)
    return pa.decimal128(digits, scale), maybe(lambda: decimal.Decimal(unscaled()).scaleb(-scale))


def text():
    return rng.choice(["", "ü\n\"", "shared prefix %d" % rng.randrange(999), "x" * rng.randrange(300)])


int32 = between(-(2**31), 2**31 - 1)
point = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
COLUMNS = {
    "flag": (pa.bool_(), maybe(lambda: rng.random() < 0.5)),
    "i8": (pa.int8(), maybe(between(-128, 127))),
    "i32": (pa.int32(), int32),
    "i64": (pa.int64(), maybe(between(-(2**63), 2**63 - 1))),
    "u32": (pa.uint32(), maybe(between(0, 2**32 - 1))),
    "u64": (pa.uint64(), maybe(between(0, 2**64 - 1))),
    "f32": (pa.float32(), maybe(lambda: rng.randint(-9999, 9999) / 8)),
    "f64": (pa.float64(), maybe(lambda: rng.uniform(-1e6, 1e6))),
    "d9": decimals(9, 2),
    "d18": decimals(18, 6),
    "d38": decimals(38, 10),
    "text": (pa.string(), maybe(text)),
    "blob": (pa.binary(), maybe(lambda: rng.randbytes(rng.randrange(5)))),
    "day": (pa.date32(), maybe(lambda: EPOCH.date() + datetime.timedelta(days=rng.randint(-20000, 80000)))),
    "at": (pa.timestamp("us", "UTC"), maybe(lambda: EPOCH + datetime.timedelta(microseconds=rng.randint(-(10**15), 4 * 10**15)))),
    "nothing": (pa.int32(), lambda: None),
    "matrix": (pa.list_(pa.list_(pa.int32())), several(several(maybe(int32)))),
    "points": (pa.list_(point), several(lambda: {"x": maybe(int32)(), "tags": several(text)()})),
    "sizes": (pa.map_(pa.string(), pa.int32()), lambda: {"k%d" % i: maybe(int32)() for i in range(rng.randrange(3))}),
}
schema = pa.schema([pa.field("id", pa.int64(), nullable=False)] + [(name, kind) for name, (kind, _) in COLUMNS.items()])
rows = [{"id": i} | {name: make() for name, (_, make) in COLUMNS.items()} for i in range(ROWS)]
table = pa.Table.from_pylist(rows, schema)


def path(way):
    os.makedirs(f"{sys.argv[1]}/way={way}")
    return f"{sys.argv[1]}/way={way}/0.parquet"


def encoded(encoding, *names):
    return dict.fromkeys(names, encoding)


SMALL = dict(row_group_size=300, data_page_size=512, write_batch_size=37, write_page_checksum=True)
deltas = encoded("DELTA_BINARY_PACKED", "id", "i8", "i32", "i64", "u32", "u64", "day", "at", "nothing", "matrix.list.element.list.element")
for way, options in {
    **{codec: dict(compression=codec) for codec in ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]},
    "plain": dict(use_dictionary=False, **SMALL),
    "full-dictionary": dict(dictionary_pagesize_limit=256, write_page_index=True, **SMALL),
    "v2": dict(data_page_version="2.0", compression="zstd", store_decimal_as_integer=True, **SMALL),
    "deltas": dict(use_dictionary=False, data_page_version="2.0", **SMALL, column_encoding=deltas | {"flag": "RLE"}
                   | encoded("DELTA_BYTE_ARRAY", "text", "d38") | encoded("DELTA_LENGTH_BYTE_ARRAY", "blob")),
    "split": dict(use_dictionary=False, column_encoding=encoded("BYTE_STREAM_SPLIT", "f32", "f64", "i32", "i64", "d18"), **SMALL),
    "old-lists": dict(use_compliant_nested_type=False, version="2.4", store_schema=False),
    "int96": dict(use_deprecated_int96_timestamps=True),
}.items():
    pq.write_table(table, path("pyarrow-" + way), **options)

duckdb.execute("SET enable_progress_bar = false")
for codec, version in [("uncompressed", 1), ("snappy", 1), ("gzip", 1), ("zstd", 2), ("brotli", 2), ("lz4_raw", 2)]:
    target = path(f"duckdb-{codec}-v{version}")
    duckdb.from_arrow(table).query("source", f"COPY source TO '{target}' (COMPRESSION {codec}, PARQUET_VERSION v{version})")


def spell(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return format(value, "f") if isinstance(value, decimal.Decimal) else value.isoformat()


for row in rows:
    print(json.dumps(row, default=spell))
