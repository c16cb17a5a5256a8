"""Puts a report together: what all models have, around the part that is particular to networks or to trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from pgm_dask import __version__
from pgm_dask.asking.mixture import Mixture
from pgm_dask.asking.model import Model
from pgm_dask.core.errors import DataError, SettingsError
from pgm_dask.core.storage import Location, without_credentials, write_atomically
from pgm_dask.core.words import label
from pgm_dask.drawing.markup import templates
from pgm_dask.jpt.joint_probability_tree import JointProbabilityTree
from pgm_dask.network.network_model import NetworkModel
from pgm_dask.report.charts import Chart
from pgm_dask.report.network_part import network_part
from pgm_dask.report.tree_part import tree_part

_TEMPLATES = templates(__package__)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_report(
    model: Model,
    path: Location,
    *,
    target: str | None = None,
    evaluation: Mapping[str, Any] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Writes one HTML file that shows the model and opens offline, whole or not at all.

    Args:
        model: Any learned or loaded model.
        path: A path or URL.
        target: A variable to study: the report then opens with what goes with it.
        evaluation: Your own figures by name, such as a held-out likelihood, to be listed under "Fit".
        storage_options: Passed to fsspec.

    >>> pgm.write_report(pgm.learn_bn(penguins), "penguins.html", target="sex")
    """
    if not isinstance(model, Model):
        raise SettingsError(f"model must be a model, not {type(model).__name__}. pgm.load opens a model file.")
    page = _page(model, None if target is None else model._schema.index(target), evaluation or {})
    try:
        write_atomically(path, page.encode(errors="backslashreplace"), storage_options)
    except OSError as error:
        reason = error.strerror or type(error).__name__
        raise DataError(
            f"Cannot write {without_credentials(path)}: {reason}. Check the path and free space."
        ) from error


def _page(model: Model, target: int | None, evaluation: Mapping[str, Any]) -> str:
    schema = model._schema
    members = model.members if isinstance(model, Mixture) else (model,)
    shown = members[0]
    charts = [Chart.of(variable) for variable in schema]
    if isinstance(shown, NetworkModel):
        part = network_part(shown, target, members)
    else:
        assert isinstance(shown, JointProbabilityTree)
        part = tree_part(shown, target, charts)
    variables = [
        {
            "index": index,
            "name": label(variable.name),
            "kind": variable.kind,
            "nulls": variable.nulls / max(schema.rows, 1),
            "summary": chart.summary(),
            "explained": float(explained),
            "chart": chart.frame() | chart.own(),
        }
        for index, (variable, chart, explained) in enumerate(zip(schema, charts, part.explained, strict=True))
    ]
    return _TEMPLATES.get_template("report.html").render(
        part.shown,
        part=part,
        model=model,
        members=list(zip(members, model.weights, strict=True)) if isinstance(model, Mixture) else [],
        target=None if target is None else variables[target],
        columns=[variables[schema.index(name)] for name in schema.columns],
        null_share=np.mean([variable["nulls"] for variable in variables]),
        evaluation=evaluation,
        data=part.data | {"variables": variables, "target": target},
        plotly=Markup(get_plotlyjs()),
        version=__version__,
    )
