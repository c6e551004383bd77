"""What pyiceberg reads from a table, and does to it. The first argument names a function below."""

import json
import sys
import uuid
from decimal import Decimal

import pyarrow as pa
from pyiceberg import expressions as ex
from pyiceberg import types as ty
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform, DayTransform


def plain(value, kind):
    """A value as JSON can hold it."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        return {k: plain(v, kind.item_type) for k, v in value}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [plain(v, kind.value_type) for v in value]
    if pa.types.is_struct(kind):
        return {f.name: plain(value[f.name], f.type) for f in kind if value[f.name] is not None}
    if pa.types.is_timestamp(kind):
        return value.replace(tzinfo=None).isoformat(" ", "microseconds")
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        return format(value, "f")
    return value if isinstance(value, (bool, int, float, str)) else str(value)


def rows_of(table):
    rows = table.scan().to_arrow().sort_by("id")
    return [plain(row, pa.struct(list(rows.schema))) for row in rows.to_pylist()]


def read_folder(location):
    return rows_of(StaticTable.from_metadata(location))


def read(catalog, name):
    return rows_of(RestCatalog("test", uri=catalog).load_table(name))


def internal(column):
    """A column's values as Iceberg's transforms and literals take them."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    elif pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    return column.to_pylist()


COMPARISONS = {ex.EqualTo: lambda a, b: a == b, ex.LessThanOrEqual: lambda a, b: a <= b, ex.GreaterThan: lambda a, b: a > b}


def check_pruning(*locations):
    """Checks each file's partition against its rows, and that planning a filtered scan leaves out no file with a match."""
    import pyarrow.parquet as pq

    skipped = 0
    for location in locations:
        table = StaticTable.from_metadata(location)
        files = {}
        for task in table.scan().plan_files():
            rows = pq.read_table(task.file.file_path)
            files[task.file.file_path] = columns = {name: internal(rows[name]) for name in rows.column_names}
            for i, field in enumerate(table.spec().fields):
                source = table.schema().find_field(field.source_id)
                wanted = set(map(field.transform.transform(source.field_type), columns[source.name]))
                assert wanted == {task.file.partition[i]}, (location, field, wanted, task.file.partition)

        def check(condition, matches):
            planned = {task.file.file_path for task in table.scan(row_filter=condition).plan_files()}
            needed = {path for path, columns in files.items() if any(map(matches, columns["v"]))}
            assert needed <= planned, (location, condition)
            return len(files) - len(planned)

        skipped += check(ex.IsNull("v"), lambda v: v is None)
        values = sorted({v for columns in files.values() for v in columns["v"] if v is not None and v == v})
        for value in {values[0], values[len(values) // 2], values[-1]}:
            for condition, holds in COMPARISONS.items():
                skipped += check(condition("v", value), lambda v: v is not None and holds(v, value))
    return skipped


def create(catalog, name):
    """A table with the types and rules that sinkd's own never have, and field ids with a gap."""
    catalog = RestCatalog("test", uri=catalog)
    catalog.create_namespace_if_not_exists(name.split(".")[0])
    schema = Schema(
        ty.NestedField(1, "gone", ty.StringType()),
        ty.NestedField(2, "id", ty.LongType(), required=True),
        ty.NestedField(3, "key", ty.UUIDType()),
        ty.NestedField(4, "code", ty.FixedType(2)),
        ty.NestedField(5, "at", ty.TimestampType()),
        ty.NestedField(6, "clock", ty.TimeType()),
        ty.NestedField(7, "tags", ty.ListType(8, ty.StringType(), element_required=True)),
        ty.NestedField(9, "name", ty.StringType()),
    )
    spec = PartitionSpec(PartitionField(5, 1000, DayTransform(), "day"), PartitionField(3, 1001, BucketTransform(4), "shard"))
    with catalog.create_table(name, schema, partition_spec=spec).update_schema() as update:
        update.delete_column("gone")


def rename(catalog, name, old, new):
    with RestCatalog("test", uri=catalog).load_table(name).update_schema() as update:
        update.rename_column(old, new)


def drop(catalog, name, column):
    with RestCatalog("test", uri=catalog).load_table(name).update_schema() as update:
        update.delete_column(column)


def find_key(catalog, name, key):
    table = RestCatalog("test", uri=catalog).load_table(name)
    return sum(task.file.record_count for task in table.scan(row_filter=ex.EqualTo("key", uuid.UUID(key))).plan_files())


def rewrite_and_expire(catalog, name):
    """Replaces all files with one, and expires every snapshot that sinkd made."""
    table = RestCatalog("test", uri=catalog).load_table(name)
    table.overwrite(table.scan().to_arrow())
    old = [s.snapshot_id for s in table.snapshots() if s.snapshot_id != table.current_snapshot().snapshot_id]
    table.maintenance.expire_snapshots().by_ids(old).commit()


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]), sort_keys=True, ensure_ascii=False, separators=(",", ":")), end="")
