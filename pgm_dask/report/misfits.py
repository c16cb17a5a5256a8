"""Where a model misses its training rows most, in a reader's words."""

from typing import Any

import pandas as pd

from pgm_dask.asking.inference import Effort
from pgm_dask.asking.joint_model import JointModel
from pgm_dask.asking.rates import MISS
from pgm_dask.columns.conditions import event_of
from pgm_dask.columns.schema import Schema
from pgm_dask.core.words import label
from pgm_dask.report.wording import short_condition

_MOST_MISFITS = 10


def worst_fits(model: JointModel) -> list[dict[str, Any]]:
    """One rate for each of the worst pairs."""
    return worded(model._schema, model._checker.known_misfits(_MOST_MISFITS, Effort()).dropna(subset="modelled"))


def often_null(schema: Schema, variables: list[int]) -> list[str]:
    """The names of those whose nulls alone could part the model's rate from that of the rows with a value."""
    return [label(schema[v].name, 40) for v in variables if schema[v].nulls > MISS * schema.rows]


def worded(schema: Schema, misfits: pd.DataFrame) -> list[dict[str, Any]]:
    """Lines as `check` gives them, each with its value and its condition as a short statement."""

    def statement(name: str, value: Any) -> str:
        variable = schema[schema.index(name)]
        return short_condition(variable, event_of(variable, value).weights > 0.5)

    return [
        line
        | {"value": statement(line["variable"], line["value"]), "where": statement(line["given"], line["condition"])}
        | {"gapped": often_null(schema, [schema.index(line[key]) for key in ("variable", "given")])}
        for line in misfits.to_dict("records")
    ]
