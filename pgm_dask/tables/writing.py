"""A Dask dataframe into a folder of Parquet files with one schema, a file per partition."""

import operator
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from dask.dataframe.dispatch import make_meta

from pgm_dask.core.errors import DataError
from pgm_dask.core.storage import Location, Place
from pgm_dask.engine.connecting import open_runner
from pgm_dask.engine.runner import Runner
from pgm_dask.engine.tasks import Task
from pgm_dask.tables import schemas
from pgm_dask.tables.frames import pandas_types, to_arrow
from pgm_dask.tables.listing import explained
from pgm_dask.tables.source import Source
from pgm_dask.tables.staging import replacing

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")


def write_parquet(
    frame: dd.DataFrame,
    url: Location,
    *,
    client: "Client | None" = None,
    storage_options: dict[str, Any] | None = None,
    source: Source | None = None,
    progress: bool | None = None,
) -> int:
    """Write a file per partition, named in row order, and return the number of rows.

    `source` is what the frame was read from. It is never overwritten, it must not change meanwhile, and its columns
    keep their pandas dtypes.
    """
    return write_converted(
        frame, _as_it_is, url, client=client, storage_options=storage_options, source=source, progress=progress
    )[0]


def write_converted(
    frame: dd.DataFrame,
    convert: Callable[[pd.DataFrame], tuple[pd.DataFrame, T]],
    url: Location,
    *,
    client: "Client | None",
    storage_options: dict[str, Any] | None,
    source: Source | None,
    progress: bool | None,
) -> tuple[int, list[T]]:
    """Like `write_parquet`, where `convert` turns each partition into the rows to write and a note for the driver."""
    meta, _ = convert(make_meta(frame))
    inputs = [file.path for file in source.files()] if source else []
    with replacing(url, storage_options, inputs) as staging, open_runner(client, progress) as runner:
        shared = runner.share(convert)
        converted = [runner.task("answer", operator.call, shared, partition) for partition in frame.to_delayed()]
        rows, notes = _fill(staging, converted, meta, _dtypes(meta, source), runner)
        if source:
            source.check_unchanged()
    return rows, notes


def _as_it_is(partition: pd.DataFrame) -> tuple[pd.DataFrame, None]:
    return partition, None


def _fill(
    staging: Place, partitions: list[Task], meta: pd.DataFrame, dtypes: dict[str, str], runner: Runner
) -> tuple[int, list[Any]]:
    """Write the partitions. Then mend those that could not know a type: a column of nothing but None, say."""
    names = [f"part-{index:0{max(5, len(str(len(partitions))))}d}.parquet" for index in range(len(partitions))]
    tasks = [runner.task("write", _write, part, staging, n, dtypes) for n, part in zip(names, partitions, strict=True)]
    counts, found, notes = zip(*runner.compute(tasks, "Writing rows"), strict=True)
    written = {name: schema for name, rows, schema in zip(names, counts, found, strict=True) if rows}
    if not written:
        _write_table(to_arrow(meta), staging, names[0], dtypes)
        return 0, list(notes)
    schema = schemas.unify((f"the output's {name}", schema) for name, schema in written.items())
    if odd := [name for name in written if not written[name].equals(schema)]:
        runner.compute(
            [runner.task("write", _rewrite, staging, name, schema, dtypes) for name in odd], "Aligning types"
        )
    return sum(counts), list(notes)


def _dtypes(meta: pd.DataFrame, source: Source | None) -> dict[str, str]:
    """The nullable dtypes to note in the files; without them pandas reads integers with nulls as floats."""
    dtypes = pandas_types(meta)
    if source:
        stored = {field for field in source.schema if field.name in source.pandas_types}
        dtypes |= {f.name: source.pandas_types[f.name] for f in to_arrow(meta).schema if f in stored}
    return {name: dtype for name, dtype in dtypes.items() if dtype != "object" and not dtype.endswith("[pyarrow]")}


def _write(
    converted: tuple[pd.DataFrame, T], staging: Place, name: str, dtypes: dict[str, str]
) -> tuple[int, pa.Schema, T]:
    partition, note = converted
    table = to_arrow(partition)
    schema = schemas.unify([(name, table.schema)])
    if table.num_rows:
        _write_table(schemas.conform(table, schema, "the output"), staging, name, dtypes)
    return table.num_rows, schema, note


def _rewrite(staging: Place, name: str, schema: pa.Schema, dtypes: dict[str, str]) -> None:
    with explained("write", staging.name), staging.filesystem.open((staging / name).path) as handle:
        table = pq.ParquetFile(handle).read()
    _write_table(schemas.conform(table, schema, "the output"), staging, name, dtypes)


def _write_table(table: pa.Table, staging: Place, name: str, dtypes: dict[str, str]) -> None:
    example = pd.DataFrame({column: pd.Series(dtype=dtype) for column, dtype in dtypes.items()})
    notes = pa.Schema.from_pandas(example, preserve_index=False).metadata if dtypes else None
    with explained("write", staging.name):
        if staging.is_local and not os.path.isdir(staging.path):
            raise DataError(
                f"A worker cannot see the folder of {staging.name}. Write to storage that all workers share."
            )
        with staging.filesystem.open((staging / name).path, "wb") as handle:
            pq.write_table(table.replace_schema_metadata(notes), handle)
