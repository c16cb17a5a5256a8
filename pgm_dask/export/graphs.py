"""The text of GraphML and DOT files: the graph alone, with what its edges carry."""

from collections.abc import Iterator

import networkx as nx


def graphml(graph: nx.DiGraph) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield from nx.generate_graphml(graph, named_key_ids=True)


def dot(graph: nx.DiGraph) -> Iterator[str]:
    yield "digraph model {"
    for name in graph:
        yield f"  {_quoted(name)} [label={_quoted(name.replace('&', '&amp;'))}];"  # Graphviz reads entities in labels
    for parent, child, facts in graph.edges(data=True):
        attributes = ", ".join(f"{key}={_quoted(str(value))}" for key, value in facts.items())
        yield f"  {_quoted(parent)} -> {_quoted(child)} [{attributes}];"
    yield "}"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'
