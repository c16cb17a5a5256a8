"""Places boxes and arrows in layers. Graphviz is given sizes and numbers only, never a user's text."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np

from pgm_dask.core.arrays import Floats
from pgm_dask.drawing.picture import POINTS_PER_INCH, Box, Link, Picture, Route

_MARGIN = 6
_BOX_GAP = 10
_LAYER_GAP = 30
_ARROW = 8
_CAREFUL_LINKS = 300  # beyond this, the full search for a tidy layout would take minutes
_PLAIN = "Graphviz could not load, so the layout is a plain one. On Linux it needs glib, expat, X11, Xext and Xrender."

Layout = tuple[dict[int, Floats], list[Floats]]  # each box's centre, and each link's curve between its arrows' tips


def lay_out(boxes: Sequence[Box], links: Sequence[Link], caption: str, *, sideways: bool = False) -> Picture:
    try:
        import pygraphviz
    except ImportError:  # its wheel brings Graphviz, but links to desktop libraries that slim containers lack
        (centres, curves), caption = _by_generations(boxes, links, sideways), f"{caption} {_PLAIN}"
    else:
        centres, curves = _by_graphviz(pygraphviz.AGraph(directed=True), boxes, links, sideways)
    points = np.vstack([*curves, *(centres[box.key] + box.size * [[-0.5], [0.5]] for box in boxes)])
    corner = points.min(axis=0) - _MARGIN
    width, height = points.max(axis=0) + _MARGIN - corner
    placed = [(box, centres[box.key] - corner) for box in boxes]
    routed = [(link, _route(link, curve - corner)) for link, curve in zip(links, curves, strict=True)]
    return Picture(width, height, placed, sorted(routed, key=lambda pair: pair[0].strength), caption.strip())


def _by_graphviz(graph: Any, boxes: Sequence[Box], links: Sequence[Link], sideways: bool) -> Layout:
    gaps = {"nodesep": _BOX_GAP / POINTS_PER_INCH, "ranksep": _LAYER_GAP * (1 + sideways) / POINTS_PER_INCH}
    graph.graph_attr.update(rankdir="LR" if sideways else "TB", pack=12, **gaps)
    graph.node_attr.update(shape="box", fixedsize=True, label="")
    if len(links) > _CAREFUL_LINKS:
        graph.graph_attr.update(nslimit=1, nslimit1=5, mclimit=0.1, splines="line")
    for box in boxes:
        graph.add_node(box.key, width=box.width / POINTS_PER_INCH, height=box.height / POINTS_PER_INCH)
    for link in links:
        arrows = {"dir": "both" if link.direction == "both" else "forward", "arrowsize": 0.7 + 0.3 * link.strength}
        graph.add_edge(link.tail, link.head, weight=1 + round(4 * link.strength), **arrows)
    graph.layout("dot")

    def point(pair: str) -> Floats:
        return np.asarray(np.array(pair.split(",")[-2:], float) * [1, -1])

    def curve(link: Link) -> Floats:
        parts = graph.get_edge(link.tail, link.head).attr["pos"].split()  # [s,x,y] e,x,y x,y x,y ...
        tips = {part[0]: part for part in parts if part[0] in "se"}
        inner = parts[len(tips) :]
        return np.array([point(part) for part in [tips.get("s", inner[0]), *inner, tips.get("e", inner[-1])]])

    return {box.key: point(graph.get_node(box.key).attr["pos"]) for box in boxes}, [curve(link) for link in links]


def _by_generations(boxes: Sequence[Box], links: Sequence[Link], sideways: bool) -> Layout:
    """Each box follows its parents, in the order of their mean place. Links may pass behind other boxes."""
    down, across = np.eye(2) if sideways else np.eye(2)[::-1]
    sizes, graph = {box.key: box.size for box in boxes}, nx.DiGraph()
    graph.add_nodes_from(sizes)
    graph.add_edges_from((link.tail, link.head) for link in links)
    finished = {key: rank for rank, key in enumerate(nx.dfs_postorder_nodes(graph))}
    graph.remove_edges_from([(a, b) for a, b in graph.edges if finished[a] < finished[b]])  # they close cycles
    centres: dict[int, Floats] = {}
    depth = max(size @ down for size in sizes.values()) + 2 * _LAYER_GAP
    for index, layer in enumerate(nx.topological_generations(graph)):
        layer.sort(key=lambda key: np.mean([centres[parent] @ across for parent in graph.pred[key]] or [0]))
        rooms = np.array([sizes[key] @ across + _BOX_GAP for key in layer])
        for key, place in zip(layer, rooms.cumsum() - (rooms + rooms.sum()) / 2, strict=True):
            centres[key] = place * across + index * depth * down

    def curve(link: Link) -> Floats:
        way = down * (1 if (centres[link.head] - centres[link.tail]) @ down > 0 else -1)
        first, last = centres[link.tail] + way * sizes[link.tail] / 2, centres[link.head] - way * sizes[link.head] / 2
        start, end = first + way * _ARROW * (link.direction == "both"), last - way * _ARROW
        return np.array([first, start, start + way * _LAYER_GAP, end - way * _LAYER_GAP, end, last])

    return centres, [curve(link) for link in links]


def _route(link: Link, curve: Floats) -> Route:
    ends = [(curve[-2], curve[-1])] + [(curve[1], curve[0])] * (link.direction == "both")
    return Route(curve[1:-1], [_triangle(base, tip, 2.4 + 0.6 * link.thickness) for base, tip in ends])


def _triangle(base: Floats, tip: Floats, half_width: float) -> Floats:
    dx, dy = (tip - base) * half_width / (np.hypot(*(tip - base)) or 1)
    return np.array([tip, base + np.array([dy, -dx]), base - np.array([dy, -dx])])
