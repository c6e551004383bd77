"""What pyarrow and DuckDB make of Parquet files. The first argument names a function below."""

import glob
import json
import sys

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET TimeZone = 'UTC'")


def files(folder):
    return sorted(glob.glob(folder + "/**/*.parquet", recursive=True))


def plain(value, kind):
    """A nested value as JSON has it: maps and structs are objects, without their null members."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {k: plain(v, kind.item_type) for k, v in value}
    if pa.types.is_list(kind):
        return [plain(v, kind.value_type) for v in value]
    if pa.types.is_struct(kind):
        return {f.name: plain(value[f.name], f.type) for f in kind if value[f.name] is not None}
    return value


def texts(column):
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        return [v if v is None else str(v) for v in column.to_pylist()]
    if pa.types.is_nested(kind):
        return [v if v is None else json.dumps(plain(v, kind), separators=(",", ":")) for v in column.to_pylist()]
    if pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return [v if v is None else v.hex() for v in column.to_pylist()]
    if pa.types.is_decimal(kind):
        return [v if v is None else format(v, "f") for v in column.to_pylist()]
    return column.cast(pa.string()).to_pylist()


def columns(table):
    return {name: texts(table[name]) for name in table.column_names}


def as_text(*folders):
    """For each folder, each reader's columns as text, with the files' schemas united."""
    results = []
    for folder in folders:
        names = files(folder)
        schema = pa.unify_schemas([pq.read_schema(name) for name in names], promote_options="permissive")
        results.append({
            "pyarrow": columns(ds.dataset(names, schema=schema).to_table()),
            "duckdb": columns(db.sql("FROM read_parquet(?, union_by_name = true)", params=[names]).to_arrow_table()),
        })
    return results


def partitioned(folder):
    """Each reader's columns with Hive partitioning on and off, in order of id."""
    results = {}
    for hive in (True, False):
        mode = " on" if hive else " off"
        results["pyarrow" + mode] = columns(ds.dataset(folder, partitioning="hive" if hive else None).to_table().sort_by("id"))
        query = "FROM read_parquet(?, hive_partitioning = ?) ORDER BY id"
        results["duckdb" + mode] = columns(db.sql(query, params=[folder + "/**/*.parquet", hive]).to_arrow_table())
    return [results]


def by_default(folder):
    """The columns that the readers' usual calls give, in order of id."""
    tables = {
        "pyarrow.parquet": pq.read_table(folder),
        "pyarrow.dataset": ds.dataset(folder, partitioning="hive").to_table(),
        "duckdb": db.sql("FROM read_parquet(?)", params=[folder + "/**/*.parquet"]).to_arrow_table(),
    }
    return {reader: columns(table.sort_by("id")) for reader, table in tables.items()}


def check_statistics(name):
    file = pq.ParquetFile(name, page_checksum_verification=True)
    bounded = 0
    for g in range(file.num_row_groups):
        group, table = file.metadata.row_group(g), file.read_row_group(g)
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema not in table.column_names:
                continue
            column, stats = table[chunk.path_in_schema], chunk.statistics
            assert stats.null_count == column.null_count, (name, chunk)
            if stats.has_min_max and not isinstance(column.type, pa.BaseExtensionType):
                bounded += 1
                want = pc.min_max(column)
                if pa.types.is_timestamp(column.type):
                    got, want = (stats.min_raw, stats.max_raw), (want["min"].value, want["max"].value)
                else:
                    got, want = (stats.min, stats.max), (want["min"].as_py(), want["max"].as_py())
                assert got == want, (name, chunk.path_in_schema, got, want)
    return bounded


def statistics(folder):
    """Checks the chunks' statistics against their values, and counts those with bounds."""
    return sum(map(check_statistics, files(folder)))


def compare(folder):
    """Checks each file against the JSON lines beside it, and counts the rows."""
    rows = 0
    for name in files(folder):
        check_statistics(name)
        with open(name + ".jsonl", encoding="utf-8") as lines:
            want = [json.loads(line) for line in lines]
        for reader, table in ("pyarrow", pq.read_table(name)), ("duckdb", db.read_parquet(name).to_arrow_table()):
            record = pa.struct(list(table.schema))
            assert table.num_rows == len(want), (reader, name)
            for got, wanted in zip(table.to_pylist(), want):
                assert plain(got, record) == wanted, (reader, name, got, wanted)
        rows += len(want)
    return rows


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
