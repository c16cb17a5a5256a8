"""Pictures and distributions as HTML. Templates escape everything that they are given."""

import base64
import io
from typing import Any

import jinja2
from markupsafe import Markup

from pgm_dask.columns.events import Event, LineEvent
from pgm_dask.core import words
from pgm_dask.core.arrays import Floats
from pgm_dask.drawing import colours
from pgm_dask.drawing.bars import label_names, label_shares, shown_labels
from pgm_dask.drawing.picture import FONT_SIZE, LINE_HEIGHT, Picture

_MOST_LABELS = 15


def templates(package: str) -> jinja2.Environment:
    loader = jinja2.PackageLoader(package)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"label": words.label, "figure": words.figure, "percent": words.percent}
    environment.globals |= {"colours": colours}
    return environment


_TEMPLATES = templates(__package__)
_TEMPLATES.filters["points"] = lambda points: " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def svg(picture: Picture) -> Markup:
    return Markup(
        _TEMPLATES.get_template("picture.svg").render(picture=picture, font_size=FONT_SIZE, line_height=LINE_HEIGHT)
    )


def model_html(heading: str, picture: Picture | None) -> str:
    drawn = picture and {"svg": svg(picture), "caption": picture.caption}
    return _TEMPLATES.get_template("model.html").render(heading=heading, picture=drawn)


def distribution_html(heading: str, event: Event, cells: Floats) -> str:
    shown: dict[str, Any] = {"heading": heading, "bars": [], "image": None}
    if isinstance(event, LineEvent):
        shown["image"] = _density_image(event, cells)
    else:
        labels = shown_labels(event.variable, cells, _MOST_LABELS)
        shown["heading"] = event.variable.name
        shown["bars"] = list(zip(label_names(event.variable, labels), label_shares(cells, labels), strict=True))
    return _TEMPLATES.get_template("distribution.html").render(shown)


def _density_image(event: LineEvent, cells: Floats) -> str:
    from matplotlib.figure import Figure

    from pgm_dask.drawing.figures import draw_distribution

    figure, image = Figure((5, 2.2), layout="constrained"), io.BytesIO()
    draw_distribution(event, cells, figure.subplots(), None)
    figure.savefig(image, format="png", dpi=160)
    return base64.b64encode(image.getvalue()).decode()
