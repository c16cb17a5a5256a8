"""Which rows a run holds out, and which of them the published model did not learn from either."""

import io
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from pgm_dask.columns.axis import family
from pgm_dask.core import settings
from pgm_dask.core.arrays import Ints
from pgm_dask.core.errors import DataError
from pgm_dask.core.storage import write_atomically
from pgm_dask.engine.runner import Runner
from pgm_dask.learning.common_options import CommonOptions, plan_columns
from pgm_dask.pipeline.pipeline_file import Pipeline
from pgm_dask.pipeline.store import Run
from pgm_dask.tables.holdout import Drawn, Holdout, Without, count_rows, draw, take
from pgm_dask.tables.source import Source

_MOST_ROWS, _MOST_VALUES = 100_000, 2**24  # held out, since they come to the driver
_DRAWN = "held-out.npz"


@dataclass(frozen=True)
class Split:
    training: Source
    held_out: pd.DataFrame
    unseen_by_both: pd.DataFrame | None  # None if no rows can be known to be
    record: dict[str, Any]


def hold_out(runner: Runner, source: Source, pipeline: Pipeline, run: Run, published: Run | None) -> Split:
    """Rows that the published run held out are held out again, also if it chose them by other columns."""
    usable = {field.name for field in source.schema if family(field.type)}
    columns = [name for name in plan_columns(source, cast(CommonOptions, pipeline.options)) if name in usable]
    key = settings.names("key under [evaluate]", pipeline.evaluate["key"], usable)
    if not (rows := count_rows(runner, source)):
        raise DataError(f"{source.name} has no rows. Check the path and any filters.")
    share = min(pipeline.evaluate["holdout"], min(_MOST_ROWS, _MOST_VALUES // max(len(columns), 1)) / rows)
    filtered = [name for name, _, _ in pipeline.input["filters"] if name in usable]  # a date tells equal rows apart
    holdout = Holdout(share, sorted(key or {*columns, *filtered}), bool(key))
    record = {"input_rows": rows, "holdout": asdict(holdout)}
    if not share or not columns:
        return Split(source, pd.DataFrame(), None, record)
    earlier = Holdout(**published.record["holdout"]) if published else None
    if published and earlier and earlier.share and usable.issuperset(earlier.columns):
        earlier = replace(earlier, share=min(earlier.share, share))
        own, again = draw(runner, source, [holdout, earlier])
        unseen = _unseen_by(published, earlier, again, rows)
    else:
        [own], unseen = draw(runner, source, [holdout]), None
    content = io.BytesIO()
    np.savez(content, positions=own.positions, draws=own.draws)
    write_atomically(run.folder / _DRAWN, content.getvalue())
    positions = own.positions if unseen is None else np.union1d(own.positions, unseen)
    taken = take(runner, source, columns, positions)
    shared = None if unseen is None else taken.loc[unseen]
    return Split(Without(source, positions), taken.loc[own.positions], shared, record)


def _unseen_by(published: Run, holdout: Holdout, now: Drawn, rows: int) -> Ints:
    """The rows that its hash picks now; but an edited row has a new hash, so where no row has moved, places decide."""
    if holdout.is_key or not (published.folder / _DRAWN).exists():
        return now.positions
    with np.load(published.folder / _DRAWN) as saved:
        then = Drawn(**saved).below(holdout.share)
    _, before, after = np.intersect1d(then.draws, now.draws, return_indices=True)
    if (then.positions[before] != now.positions[after]).any():
        return now.positions
    appended = now.positions[now.positions >= published.record["input_rows"]]
    return np.concatenate([then.positions[then.positions < rows], appended])
