# What Spark and Iceberg's Java library read from a table, and do to it. The first argument names a function below.

import json
import sys
from decimal import Decimal
from functools import reduce

from pyspark.sql import functions as F

iceberg = spark._jvm.org.apache.iceberg


def with_spark(location):
    rows = spark.read.format("iceberg").load(location).orderBy("id").withColumn("binary", F.lower(F.hex("binary")))
    for column, kind in rows.dtypes:
        if kind.startswith("decimal"):
            rows = rows.withColumn(column, F.col(column).cast("string"))
    texts = rows.select(F.to_json(F.struct("*"), {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS"})).collect()
    return [json.loads(row[0]) for row in texts]


def plain(value, kind):
    """A value of Java's as JSON can hold it."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, Decimal):
        return format(value, "f")
    if kind.isStructType():
        members = {field.name(): plain(value.getField(field.name()), field.type()) for field in kind.fields()}
        return {name: member for name, member in members.items() if member is not None}
    if kind.isListType():
        return [plain(element, kind.elementType()) for element in value]
    if kind.isMapType():
        return {key: plain(value[key], kind.valueType()) for key in value}
    if kind.toString() == "binary":
        return iceberg.util.ByteBuffers.toByteArray(value).hex()
    return value.toString().replace("T", " ").rstrip("Z")


def with_generic_reader(location):
    table = iceberg.hadoop.HadoopTables().load(location)
    records, rows = iceberg.data.IcebergGenerics.read(table).build().iterator(), []
    while records.hasNext():
        rows.append(plain(records.next(), table.schema().asStruct()))
    return sorted(rows, key=lambda row: row["id"])


def read_twice(*locations):
    return [read(location) for location in locations for read in (with_spark, with_generic_reader)]


def count_matching(location, condition):
    """Counts rows with Iceberg's vectorized reader, which takes only flat tables, and with Spark's own reader of Parquet."""
    tables = spark.read.format("iceberg").load(location), spark.read.parquet(location + "/data")
    return [table.where(condition).count() for table in tables]


def compare_scans(*locations):
    """Compares the rows that pass a filter which is pushed down with those that pass it in a full scan."""
    spark.conf.set("spark.sql.codegen.wholeStage", "false")
    spark.conf.set("spark.sql.codegen.factoryMode", "NO_CODEGEN")

    compared = 0
    for location in locations:
        table = spark.read.format("iceberg").load(location)
        values = sorted({row.v for row in table.collect() if row.v is not None and row.v == row.v})
        literals = [F.lit(value).cast(table.schema["v"].dataType) for value in (values[0], values[len(values) // 2], values[-1])]
        conditions = [F.isnull("v"), F.col("v") <= literals[1], F.col("v") > literals[1]] + [F.col("v") == literal for literal in literals]

        full = table.select(*[condition.alias(str(n)) for n, condition in enumerate(conditions)], "id", "v").collect()
        wanted = [(n, row.id, repr(row.v)) for row in full for n in range(len(conditions)) if row[n]]

        scans = [table.where(condition).select(F.lit(n), "id", "v") for n, condition in enumerate(conditions)]
        got = [(n, id, repr(v)) for n, id, v in reduce(lambda a, b: a.union(b), scans).collect()]

        assert sorted(got) == sorted(wanted), (location, got, wanted)
        compared += len(conditions)
    return compared


def connect(catalog, name):
    settings = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "rest",
        ".uri": catalog,
        ".io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        ".s3.path-style-access": "true",
    }
    for key, value in settings.items():
        spark.conf.set("spark.sql.catalog.lake" + key, value)
    return "lake." + name


def compact_expire_and_remove_orphans(catalog, name):
    name = connect(catalog, name)
    spark.sql(f"CALL lake.system.rewrite_data_files(table => '{name}', options => map('rewrite-all', 'true'))")
    spark.sql(f"CALL lake.system.expire_snapshots(table => '{name}', older_than => TIMESTAMP '2999-01-01 00:00:00')")

    # The procedure refuses to remove young files, and the action does not.
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, name)
    iceberg.spark.actions.SparkActions.get().deleteOrphanFiles(table).usePrefixListing(True).olderThan(2**62).execute()


def delete_id_4(catalog, name):
    name = connect(catalog, name)
    spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
    spark.sql(f"DELETE FROM {name} WHERE id = 4")


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), end="")
