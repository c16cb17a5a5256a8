"""Boxes and arrows placed in layers by Graphviz. It is given sizes and numbers only, never a user's text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pygraphviz

from pgm_dask.core.arrays import Floats

FONT_SIZE = 13  # all lengths are in points
LINE_HEIGHT = 16
_PADDING = 9
_MARGIN = 6
_PER_INCH = 72
_CAREFUL_LINKS = 300  # beyond this, the full search for a tidy layout would take minutes


@dataclass(frozen=True)
class Box:
    key: int
    lines: tuple[str, ...]
    title: str
    tone: Literal["plain", "near", "target"] = "plain"

    @property
    def width(self) -> float:
        return max(sum(map(_letter_width, line)) for line in self.lines) * FONT_SIZE + 2 * _PADDING

    @property
    def height(self) -> float:
        return len(self.lines) * LINE_HEIGHT + _PADDING


@dataclass(frozen=True)
class Link:
    tail: int
    head: int
    strength: float  # 0 to 1
    title: str = ""
    direction: Literal["fixed", "uncertain", "both"] = "fixed"

    @property
    def thickness(self) -> float:
        return 0.8 + 3.7 * self.strength


@dataclass(frozen=True)
class Route:
    curve: Floats  # (3n + 1, 2) cubic Bézier points
    arrows: list[Floats]  # (3, 2) triangles


@dataclass(frozen=True)
class Picture:
    """y runs down the page."""

    width: float
    height: float
    boxes: list[tuple[Box, Floats]]  # with their centres
    links: list[tuple[Link, Route]]
    caption: str


def lay_out(boxes: Sequence[Box], links: Sequence[Link], caption: str, *, sideways: bool = False) -> Picture:
    graph = pygraphviz.AGraph(directed=True, rankdir="LR" if sideways else "TB", nodesep=0.14, ranksep=0.42, pack=12)
    graph.node_attr.update(shape="box", fixedsize=True, label="")
    if len(links) > _CAREFUL_LINKS:
        graph.graph_attr.update(nslimit=1, nslimit1=5, mclimit=0.1, splines="line")
    for box in boxes:
        graph.add_node(box.key, width=box.width / _PER_INCH, height=box.height / _PER_INCH)
    for link in links:
        arrows = {"dir": "both" if link.direction == "both" else "forward", "arrowsize": 0.7 + 0.3 * link.strength}
        graph.add_edge(link.tail, link.head, weight=1 + round(4 * link.strength), **arrows)
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(pair: str) -> Floats:
        x, y = map(float, pair.split(",")[-2:])
        return np.array([x - left, top - y]) + _MARGIN

    def route(link: Link) -> Route:
        parts = graph.get_edge(link.tail, link.head).attr["pos"].split()  # [s,x,y] [e,x,y] x,y x,y ...
        curve = np.array([point(part) for part in parts if part[0] not in "se"])
        tips = [(curve[-(part[0] == "e")], point(part)) for part in parts if part[0] in "se"]
        return Route(curve, [_triangle(base, tip, 2.4 + 0.6 * link.thickness) for base, tip in tips])

    placed = [(box, point(graph.get_node(box.key).attr["pos"])) for box in boxes]
    routed = [(link, route(link)) for link in sorted(links, key=lambda link: link.strength)]
    return Picture(right - left + 2 * _MARGIN, top - bottom + 2 * _MARGIN, placed, routed, caption)


def _triangle(base: Floats, tip: Floats, half_width: float) -> Floats:
    dx, dy = (tip - base) * half_width / (np.hypot(*(tip - base)) or 1)
    return np.array([tip, base + np.array([dy, -dx]), base - np.array([dy, -dx])])


def _letter_width(letter: str) -> float:
    """In ems, about as Arial has it. The reader's fonts are unknown, and the padding absorbs the difference."""
    if letter in "MWmw@%…" or unicodedata.east_asian_width(letter) in "WF":
        return 0.95
    if letter in "Ifijlrt .,:;'()[]{}":
        return 0.32
    return 0.7 if letter.isupper() else 0.57
