"""Reads a graph from a file, for `fit_bn` on the command line."""

import csv
import io
import os
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from pgm_dask.network.formats.declarations import Flaw
from pgm_dask.network.formats.readers import branches, parsed, words

# What `export` writes, and what people do: nodes and chains of edges, whose attributes are skipped.
_DOT = r"""
    start: "strict"? "digraph" _id? "{" ((chain | setting) attributes* ";"?)* "}"
    chain: _id ("->" _id)*
    setting: _id "=" _id | "graph" | "node" | "edge"
    attributes: "[" (_id | "=" | "," | ";")* "]"
    _id: WORD | QUOTED
    WORD: /-?[\w.]+/
    %ignore /(\/\/|#)[^\n]*/
    %ignore /\/\*[\s\S]*?\*\//
"""


def read_graph(content: bytes, name: str) -> Any:
    """A networkx graph, or (parent, child) pairs. None if the extension is not that of a graph alone."""
    reader = _READERS.get(os.path.splitext(name)[1].lower())
    return reader(content) if reader else None


def _graphml(content: bytes) -> Any:
    try:
        return nx.read_graphml(io.BytesIO(content))
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise Flaw(f"It is not GraphML: {error}.") from None


def _dot(content: bytes) -> Any:
    graph = nx.DiGraph()
    for chain in branches(parsed(_DOT, content), "chain"):
        nx.add_path(graph, words(chain))
    return graph


def _pairs(content: bytes) -> list[tuple[str, ...]]:
    """`parent,child` or `parent -> child` on each line. A header that names those two may name others as well."""
    try:
        rows = [row for row in csv.reader(io.StringIO(content.decode("utf-8-sig")), skipinitialspace=True) if row]
    except (csv.Error, UnicodeDecodeError) as error:
        raise Flaw(f"It is not CSV in UTF-8: {error}.") from None
    if rows and {"parent", "child"} <= set(head := rows[0]):
        places = head.index("parent"), head.index("child")
        return [tuple(row[place] for place in places if place < len(row)) for row in rows[1:]]
    pairs = [tuple(row if len(row) > 1 else map(str.strip, row[0].split("->"))) for row in rows]
    return pairs[1:] if pairs[:1] in ([("from", "to")], [("source", "target")]) else pairs


_READERS = {".graphml": _graphml, ".dot": _dot, ".csv": _pairs, ".txt": _pairs}
