"""Which rows are held out, how well a new model fits them, and how it compares with the published one."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from pgm_dask.core import settings
from pgm_dask.core.arrays import Floats
from pgm_dask.core.axis import family
from pgm_dask.core.errors import DataError
from pgm_dask.core.variables import Gridded, Variable
from pgm_dask.engine.holdout import Holdout, count_rows, split
from pgm_dask.engine.reading import Source
from pgm_dask.engine.runner import Runner
from pgm_dask.learn.columns import CommonOptions, plan_columns
from pgm_dask.models import answers
from pgm_dask.models.jobs import Job
from pgm_dask.models.predictor import Predictor
from pgm_dask.pipeline.answering import measure_of
from pgm_dask.pipeline.file import Pipeline
from pgm_dask.pipeline.store import Run

_MOST_ROWS, _MOST_VALUES = 100_000, 2**24  # held out, since they come to the driver
_IMPOSSIBLE_COST = 50.0  # nats, for a row that only one of the two models rules out


@dataclass(frozen=True)
class Split:
    training: Source
    holdout: Holdout
    held_out: pd.DataFrame
    unseen_by_both: pd.DataFrame | None  # None if no rows can be known to be


def hold_out(runner: Runner, source: Source, pipeline: Pipeline, published: Run | None) -> Split:
    """Rows that the published run held out are held out again, also if it chose them by other columns."""
    usable = {field.name for field in source.schema if family(field.type)}
    columns = [name for name in plan_columns(source, cast(CommonOptions, pipeline.options)) if name in usable]
    key = settings.names("key under [evaluate]", pipeline.evaluate["key"], usable)
    if not (rows := count_rows(runner, source)):
        raise DataError(f"{source.name} has no rows. Check the path and any filters.")
    share = min(pipeline.evaluate["holdout"], min(_MOST_ROWS, _MOST_VALUES // max(len(columns), 1)) / rows)
    filtered = [name for name, _, _ in pipeline.input["filters"] if name in usable]  # a date tells equal rows apart
    own = Holdout(share, sorted(key or {*columns, *filtered}), bool(key))
    if not share or not columns:
        return Split(source, own, pd.DataFrame(), None)
    earlier = Holdout(**published.record["holdout"]) if published else None
    shared = []
    if earlier and earlier.share and usable.issuperset(earlier.columns):
        shared.append(replace(earlier, share=min(earlier.share, share)))
    training, (held_out, *unseen) = split(runner, source, columns, [own, *shared])
    return Split(training, own, held_out, unseen[0] if unseen else None)


def evaluate(model: Predictor, rows: Split) -> dict[str, Any]:
    """The parts of a record that concern the new model alone."""
    scores = _scores(model, rows.held_out)
    fit = {"measure": measure_of(model), "rows": len(scores), "impossible_rows": int(np.isinf(scores).sum())}
    return {"holdout": asdict(rows.holdout), "held_out": fit | {"likelihood": _mean(scores)}}


def compare(model: Predictor, published: Predictor, rows: pd.DataFrame | None) -> dict[str, Any]:
    """The new model's `gain` in nats a row, or why the comparison is `skipped`.

    Both models sum over the columns that they measure differently, since a density cannot be set against a mass.
    """
    if rows is None:
        return {"skipped": "no rows are known that neither model learned from"}
    if measure_of(model) != measure_of(published):
        return {"skipped": "a dependency network's pseudo-likelihood does not compare with a likelihood"}
    new, old = model.variables, published.variables
    left_out = {name: why for name in new | old if (why := _incomparable(new.get(name), old.get(name)))}
    if not (columns := [name for name in new if name not in left_out]):
        return {"skipped": "the models measure no column alike", "left_out": left_out}
    new_scores, old_scores = _scores(model, rows[columns]), _scores(published, rows[columns])
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num(new_scores - old_scores, nan=0, posinf=_IMPOSSIBLE_COST, neginf=-_IMPOSSIBLE_COST)
    return {
        "rows": len(rows),
        "likelihood": _mean(new_scores),
        "published_likelihood": _mean(old_scores),
        "gain": _mean(gains),
        "standard_error": float(gains.std(ddof=1) / math.sqrt(len(gains))) if len(gains) > 1 else None,
        "left_out": left_out,
    }


def objection(comparison: dict[str, Any], margin: float, published: Run) -> str | None:
    """Why the new model should not be published, if it should not."""
    if "skipped" in comparison:
        return None
    if not comparison["rows"]:  # a table that has shrunk to nearly nothing must not pass for want of evidence
        return "the input has too few rows to hold any out" if published.record["held_out"]["rows"] else None
    if (loss := -comparison["gain"]) > margin:
        return f"it is {loss:.3g} nats a row worse than the published model, and the margin is {margin:g}"
    return None


def _incomparable(new: Variable | None, old: Variable | None) -> str | None:
    if new is None or old is None:
        return "only one model has it"
    if (new.kind, family(new.dtype), new.null_is_state) != (old.kind, family(old.dtype), old.null_is_state):
        return "its kind differs"
    if family(new.dtype) == "dates":
        return "it holds dates, on which the later model would always win"
    return None if _point_masses(new) == _point_masses(old) else "its point masses differ"


def _point_masses(variable: Variable) -> list[float]:
    return variable.grid.edges[:-1][variable.grid.is_point].tolist() if isinstance(variable, Gridded) else []


def _scores(model: Predictor, rows: pd.DataFrame) -> Floats:
    """Without warnings: held-out rows are expected to have a few unseen labels."""
    return Job(model, answers.log_likelihood).run(rows)[0].to_numpy() if len(rows) else np.empty(0)


def _mean(scores: Floats) -> float | None:
    finite = scores[np.isfinite(scores)]
    return float(finite.mean()) if len(finite) else None
