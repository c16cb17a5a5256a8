"""How often each edge turns up when the rows are resampled."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import pandas as pd

from pgm_dask.core import settings
from pgm_dask.learning.common_options import CommonOptions
from pgm_dask.learning.dataset import open_dataset
from pgm_dask.network.structure.discretisation import BinChoice, code_states
from pgm_dask.network.structure.equivalence import reversible_edges
from pgm_dask.network.structure.knowledge import NamedKnowledge, refuse_large_tables
from pgm_dask.network.structure.midbn import Structure


def edge_confidence(
    data: Any,
    resamples: int = 100,
    *,
    bins: int | Mapping[str, int | Sequence[Any]] | None = None,
    max_parents: int | None = None,
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    tiers: Iterable[Iterable[str]] = (),
    **options: Unpack[CommonOptions],
) -> pd.DataFrame:
    """Bootstraps the search of `learn_bn`, whose other arguments it takes. The data is read and coded once.

    Returns a row for each pair that was ever joined, pointing its likelier way. `presence` is the share of resamples
    that join the pair, and `direction` the share of those that point from parent to child; an edge whose direction
    the data does not fix counts half each way.

    >>> edges = pgm.edge_confidence(penguins, resamples=10, columns=["species", "island"])
    >>> edges[["presence", "direction"]].values.tolist()
    [[1.0, 0.5]]
    """
    resamples = settings.whole_number("resamples", resamples, 1)
    with open_dataset(data, options) as dataset:
        named = NamedKnowledge.checked(dataset, required, forbidden, tiers, max_parents)
        table = code_states(dataset, BinChoice.checked(dataset, bins))
        knowledge = named.numbered(table.schema)
        refuse_large_tables(knowledge, table.schema, table.sizes)
        graphs = Structure(table, knowledge, k=5, refine=True, seed=dataset.seed).resampled(resamples)
    halves: Counter[tuple[int, int]] = Counter()
    for graph in graphs:
        reversible = set(reversible_edges(graph, knowledge))
        for child, family in enumerate(graph):
            for parent in family:
                halves.update([(parent, child), (child, parent) if (parent, child) in reversible else (parent, child)])
    rows = [
        (
            table.schema[a].name,
            table.schema[b].name,
            (votes + halves[b, a]) / (2 * resamples),
            votes / (votes + halves[b, a]),
        )
        for (a, b), votes in sorted(halves.items())
        if (votes, b) > (halves[b, a], a)
    ]
    frame = pd.DataFrame(rows, columns=["parent", "child", "presence", "direction"])
    return frame.sort_values("presence", ascending=False, kind="stable", ignore_index=True)
