"""The work behind each question about many rows: from a model and a batch to a Series or frame."""

from collections.abc import Iterator
from typing import Literal, cast, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from pgm_dask.asking.imputation import with_values
from pgm_dask.asking.inference import Inference
from pgm_dask.asking.model import Model
from pgm_dask.asking.row_jobs import Batch
from pgm_dask.columns import summaries
from pgm_dask.columns.events import Event, LineEvent, whole
from pgm_dask.columns.summaries import surprises
from pgm_dask.columns.variables import Gridded, Labelled, Variable
from pgm_dask.core import settings
from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.core.errors import QueryError

Statistic = Literal["mean", "median", "mode"]


def log_likelihood(model: Model, batch: Batch) -> pd.Series:
    scores = model._inference.log_rows(batch.cells, batch.effort)
    if unseen := {index: found.unseen for index, found in batch.located.items() if found.unseen.any()}:
        rows = np.flatnonzero(np.any(list(unseen.values()), axis=0))
        rarest, unlikeliest = batch.cells.take(rows, axis=1), batch.cells.take(rows, axis=1)
        for index, mask in unseen.items():
            own = np.flatnonzero(mask[rows])
            rarest[index, own] = np.argmin(model._schema[index].counts)
            unlikeliest[index, own] = _unlikeliest_cells(model, batch, unlikeliest.take(own, axis=1), index)
        scores[rows] = np.minimum(*(model._inference.log_rows(cells, batch.effort) for cells in (rarest, unlikeliest)))
    for index, found in batch.located.items():
        if isinstance(variable := model._schema[index], Gridded) and found.positions is not None:
            on_line = found.cells < variable.grid.size
            seen = slice(None) if on_line.all() else on_line
            scores[seen] += variable.grid.log_density(found.cells[seen], found.positions[seen])
    return pd.Series(scores, name="log_likelihood", copy=False)


def predict(model: Model, batch: Batch, statistic: Statistic | None = None) -> pd.Series:
    variable = model._schema[batch.target]
    event = whole(variable)
    statistic = ("mode" if isinstance(variable, Labelled) else "mean") if statistic is None else statistic
    settings.one_of("statistic", statistic, get_args(Statistic))
    if statistic != "mode":
        summaries.require_numbers(event, statistic)
    values = pa.concat_arrays([_statistic(event, statistic, posteriors) for posteriors in _posteriors(model, batch)])
    return variable.to_pandas(values) if values.type == variable.dtype else values.to_pandas().rename(variable.name)


def predict_proba(model: Model, batch: Batch) -> pd.DataFrame:
    if not isinstance(variable := model._schema[batch.target], Labelled):
        raise QueryError(f"{variable.name!r} has too many values to list. Use predict, or posterior for one row.")
    columns = pd.Index(variable.values, dtype=object if variable.null_is_state else None)
    return pd.DataFrame(np.concatenate(list(_posteriors(model, batch))), columns=columns, copy=False)


def impute(model: Model, batch: Batch) -> pd.DataFrame:
    schema, frame = model._schema, batch.frame.copy(deep=False)
    names = {schema.indices[str(name)]: name for name in frame if str(name) in schema.indices}
    hidden = {index: batch.cells[index] == schema[index].size for index in range(len(schema))}
    events = {index: whole(schema[index]) for index in names if not schema[index].null_is_state}
    fills: dict[int, list[pa.Array]] = {index: [] for index in events}
    for run in batch.runs(sum(schema[index].size for index in hidden if hidden[index].any())):
        cells = np.ascontiguousarray(batch.cells[:, run])
        for index, posteriors in enumerate(cast(Inference, model._inference).null_posteriors(cells, batch.effort)):
            if index in events and (len(posteriors) or not fills[index]):
                fills[index].append(_fill(events[index], _possible(batch, schema[index], posteriors)))
    for index, values in fills.items():
        frame[names[index]] = with_values(frame[names[index]], hidden[index], pa.concat_arrays(values), schema[index])
    return frame


def surprise(model: Model, batch: Batch) -> pd.DataFrame:
    """An unseen label is as surprising as the least likely one."""
    schema, columns = model._schema, {}
    for index, found in batch.located.items():
        variable = schema[index]
        columns[variable.name] = scores = np.full(len(found.cells), np.nan)
        scored = np.flatnonzero((found.cells < variable.size) | found.unseen)
        for rows in filter(len, (scored[run] for run in batch.runs(variable.size))):
            posteriors = model._inference.row_posteriors(batch.cells.take(rows, axis=1), index, batch.effort)
            cells = np.where(found.unseen[rows], posteriors.argmin(axis=1), found.cells[rows])
            positions = None if found.positions is None else found.positions[rows]
            scores[rows] = surprises(variable, _possible(batch, variable, posteriors), cells, positions)
    return pd.DataFrame({name: columns[name] for name in schema.columns if name in columns})


def _posteriors(model: Model, batch: Batch) -> Iterator[Floats]:
    """The target's, a run of rows at a time."""
    variable = model._schema[batch.target]
    for run in batch.runs(variable.size):
        cells = np.ascontiguousarray(batch.cells[:, run])
        yield _possible(batch, variable, model._inference.row_posteriors(cells, batch.target, batch.effort))


def _possible(batch: Batch, variable: Variable, posteriors: Floats) -> Floats:
    """A row that an unsmoothed model rules out says nothing, so it gets the column's own distribution."""
    if len(impossible := np.flatnonzero(posteriors.sum(axis=1) == 0)):
        batch.remarks.impossible[variable.name] += len(impossible)
        posteriors[impossible] = variable.marginal(smooth=False)
    return posteriors


def _unlikeliest_cells(model: Model, batch: Batch, cells: Ints, index: int) -> Ints:
    runs = (np.ascontiguousarray(cells[:, run]) for run in batch.runs(model._schema[index].size))
    return np.concatenate([model._inference.row_posteriors(run, index, batch.effort).argmin(axis=1) for run in runs])


def _statistic(event: Event, statistic: Statistic, posteriors: Floats) -> pa.Array:
    if statistic == "mean":
        return summaries.means(event, posteriors)
    if statistic == "median":
        return summaries.quantiles(event, posteriors, np.full(len(posteriors), 0.5))
    return event.modes(summaries.likeliest_cells(event, posteriors))


def _fill(event: Event, posteriors: Floats) -> pa.Array:
    """The likeliest label, or the value nearest to the mean that the column's type can hold."""
    if not isinstance(event, LineEvent):
        values = _statistic(event, "mode", posteriors)
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    positions = summaries.mean_positions(event, posteriors)
    return event.variable.axis.values(np.rint(positions) + 0.0 if event.variable.grid.whole else positions)
