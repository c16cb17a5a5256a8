"""Enriches a graph of tables: finer bins, and parents that enter at their additive cost, as far as a budget allows.

BIC charges a parent for a whole new slice of the table, and so leaves out real effects. Tables that shrink toward an
additive fit can afford them. What they cannot afford is to grow past what exact inference handles quickly.
"""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np

from pgm_dask.columns.binning import Binning
from pgm_dask.columns.schema import Schema
from pgm_dask.core.arrays import Codes, Floats, offsets
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import rebin
from pgm_dask.network.counts.contingency import measure_block
from pgm_dask.network.graph import Parents
from pgm_dask.network.inference.ordering import elimination_cost
from pgm_dask.network.knowledge import Knowledge, table_cells
from pgm_dask.network.parameters.features import Features, all_features, design
from pgm_dask.network.structure.additive_search import Covariances, entry_costs
from pgm_dask.network.structure.discretisation import Ladder, with_bins
from pgm_dask.network.structure.edge_gains import chance_level
from pgm_dask.network.structure.parts import Part

SAMPLE_ROWS = 2**15  # they show a correlation of 0.02, which moves a rate by under 0.01
MOST_BINS = 32
# Table entries for summing over every variable: a 16th of what a question may take, and some hundredths of a second.
_BUDGET = 2**21
_BINS_SHARE = 0.25  # of the budget that finer bins may take before any parent is added
_STRONG = 0.05  # nats a row, a tenth of the variance: about what finer bins gain where dependence is strong
_LEAST_SHARE = 2**10  # for each variable of a wide table
_MOST_TABLE = 2**18
_ENTRIES_A_ROW = 16  # a larger table holds the additive fit and nothing else
_CHECKED_VARIABLES = 2**17  # over all checks of the budget, each of which walks a connected part of the graph


@dataclass(frozen=True, eq=False)
class Enricher:
    """For one part of the table, whose variables the other fields describe."""

    part: Part
    schema: Schema
    coarse: tuple[Binning, ...]
    ladders: Mapping[int, Ladder]
    knowledge: Knowledge
    partners: Parents  # for each variable, those that share most information with it
    variables: int  # of the whole table

    def enrich(self, block: Block, parents: Parents, bins: dict[int, int], add: bool) -> tuple[dict[int, int], Parents]:
        """The bins that fit the budget, out of those that pay; and the graph. `block` has its cells."""
        budget = _Budget(parents, [binning.size for binning in self.coarse], self.schema.rows, self.variables)
        binnings = with_bins(self.schema, self.coarse, self.ladders, bins)
        tests = None
        if add and not self.knowledge.is_complete:
            codes = rebin(self.part.block(block), binnings).codes
            tests = _Tests(
                codes, all_features(self.schema, binnings, codes, self.partners), chance_level(self.variables)
            )
            if bins:  # or finer bins would leave a strong parent no room
                self._add_parents(budget, tests, _STRONG * block.rows)
        budget.refine({v: binnings[v].size for v in bins})
        if tests:
            self._add_parents(budget, tests, 0)
        bins = {v: budget.sizes[v] - self.schema[v].null_is_state for v in bins}
        return bins, [tuple(sorted(budget.graph.pred[child])) for child in range(len(parents))]

    def _add_parents(self, budget: "_Budget", tests: "_Tests", least: float) -> None:
        """Best first. Least squares ranks the offers, and a test that allows for interactions confirms each in turn."""
        graph, knowledge = budget.graph, self.knowledge
        offers: list[tuple[float, int, int, int, bool]] = []  # worth, child, parent, parents so far, confirmed

        def offer(child: int, parent: int, gain: float, confirmed: bool) -> None:
            if gain > least:  # a parent multiplies the cost by its bins
                heapq.heappush(
                    offers,
                    (-gain / math.log(budget.sizes[parent] + 1), child, parent, graph.in_degree(child), confirmed),
                )

        def rank(child: int) -> None:
            family = sorted(graph.pred[child])
            others = budget.joinable([v for v in self.partners[child] if knowledge.allowed[child, v]], child)
            if others and len(family) < knowledge.max_parents:
                for other, gain in zip(others, tests.rough_gains(child, family, others).tolist(), strict=True):
                    offer(child, other, gain, False)

        for child in graph:
            rank(child)
        while offers:
            _, child, parent, parents, confirmed = heapq.heappop(offers)
            if (
                parents != graph.in_degree(child)
                or not budget.joinable([parent], child)
                or nx.has_path(graph, child, parent)
            ):
                continue
            if not confirmed:
                offer(child, parent, tests.gain(child, sorted(graph.pred[child]), parent), True)
            elif budget.add(parent, child):
                for stand_in in self._stand_ins(tests, child, sorted(graph.pred[child]), parent) if least else ():
                    graph.remove_edge(stand_in, child)
                rank(child)

    def _stand_ins(self, tests: "_Tests", child: int, family: list[int], new: int) -> list[int]:
        """A parent whose additive effect the new one explains away. BIC took it for its smaller table."""
        for old in sorted(set(family) - {new, *self.knowledge.required[child]}):
            others = [parent for parent in family if parent != old]
            if tests.gain(child, others, old) <= 0 < tests.gain(child, [p for p in others if p != new], old):
                return [old]
        return []


class _Budget:
    """A graph and its variables' sizes, which change only as far as exact inference stays cheap."""

    def __init__(self, parents: Parents, sizes: list[int], rows: int, variables: int) -> None:
        self.sizes, self.graph = sizes, nx.DiGraph({child: [] for child in range(len(parents))})
        self.graph.add_edges_from((parent, child) for child, family in enumerate(parents) for parent in family)
        self._most_table = min(max(_ENTRIES_A_ROW * rows, 2**12), _MOST_TABLE)
        self._variables, self._checks_left = variables, _CHECKED_VARIABLES

    def refine(self, wanted: dict[int, int]) -> None:
        """Gives numbers these sizes, then takes bins from those in the largest table while that is too large."""
        least = list(self.sizes)
        for part in nx.weakly_connected_components(self.graph):
            for v in part & wanted.keys():
                self.sizes[v] = wanted[v]
            while spare := [v for v in self._too_large(part, least) if self.sizes[v] > least[v]]:
                most = max(self.sizes[v] for v in spare)
                for v in spare:
                    self.sizes[v] = max(min(self.sizes[v], int(0.88 * most)), least[v])

    def joinable(self, others: list[int], child: int) -> list[int]:
        """Those that have no edge with the child, and would fit its table."""
        room = self._most_table // table_cells(self.sizes, (child, *self.graph.pred[child]))
        joined = {*self.graph.pred[child], *self.graph.succ[child]}
        return [other for other in others if self.sizes[other] <= room and other not in joined]

    def add(self, parent: int, child: int) -> bool:
        """Adds the edge if the budget allows."""
        self.graph.add_edge(parent, child)
        part = (
            nx.node_connected_component(self.graph.to_undirected(as_view=True), child) if self._checks_left > 0 else ()
        )
        self._checks_left -= len(part)
        if not part or self._cost(part, self._allowance(part))[0] > self._allowance(part):
            self.graph.remove_edge(parent, child)
        return bool(self.graph.has_edge(parent, child))

    def _too_large(self, part: set[int], least: list[int]) -> set[int]:
        """The variables to take bins from; all of the part where its largest table has none to spare."""
        families = ({child, *self.graph.pred[child]} for child in part)
        if large := {
            v
            for family in families
            if table_cells(self.sizes, family) > self._most_table
            for v in family
            if self.sizes[v] > least[v]
        }:
            return large
        cost, largest = self._cost(part, limit := int(_BINS_SHARE * self._allowance(part)))
        if cost <= limit:
            return set()
        return largest if len(part) <= 200 and any(self.sizes[v] > least[v] for v in largest) else part

    def _allowance(self, part: set[int]) -> int:
        return _BUDGET if self._variables <= 128 else len(part) * max(_BUDGET // self._variables, _LEAST_SHARE)

    def _cost(self, part: set[int], limit: int) -> tuple[int, set[int]]:
        return elimination_cost([(*self.graph.pred[v], v) for v in sorted(part)], self.sizes, limit)


class _Tests:
    """What one more parent would gain in an additive fit, less its cost, in nats."""

    def __init__(self, codes: Codes, features: Sequence[Features], level: float) -> None:
        self._codes, self._features, self._covariances = codes, features, Covariances(features, codes)
        self._level, self._sizes = level, np.array([len(own.basis) for own in features])

    def rough_gains(self, child: int, family: list[int], others: list[int]) -> Floats:
        """By least squares, from covariances."""
        starts = offsets([self._features[v].basis.shape[1] for v in (*family, child, *others)])[len(family) :]
        left = _given_first(self._covariances.among([*family, child, *others]), starts[0])
        own, rows = slice(0, starts[1] - starts[0]), self._codes.shape[1]
        crossed = _whitener(left[own, own]) @ left[own]
        squares, widths = np.zeros((len(others), 2)), np.diff(starts[1:])
        for width in np.unique(widths[widths > 0]) if len(crossed) else ():  # all others of one width at once
            places = (starts[1:-1] - starts[0])[widths == width, None] + np.arange(width)
            shared = (_whitener(left[places[:, :, None], places[:, None]]) @ crossed.T[places]) ** 2
            squares[widths == width] = np.column_stack([shared.sum(axis=(1, 2)), shared[:, 0, 0]])
        gains = np.asarray((rows * squares / 2 - (costs := self._costs(child, others, rows))).max(axis=1))
        # Where parents interact, least squares sees gains that are not there. A well-filled table shows it cheaply.
        is_filled = 4 * table_cells(self._sizes, (*family, child)) * self._sizes[others] <= rows
        if len(tested := np.flatnonzero((gains > 0) & is_filled)):
            found = measure_block(Block(0, self._codes), self._sizes, [(*family, others[j], child) for j in tested])
            beyond_chance = found.gain - found.freedom / 2 + np.sqrt(found.freedom)
            gains[tested] = np.minimum(gains[tested], 1.5 * beyond_chance - costs[tested].min(axis=1))
        return gains

    def gain(self, child: int, family: list[int], other: int) -> float:
        """A score test, on the rows that have the whole family, of what is left within each combination of parents."""
        members = [*family, child, other]
        features, codes = [self._features[v] for v in members], self._codes[members]
        codes = codes[:, (codes < np.array([[len(own.basis)] for own in features])).all(axis=0)]
        if (rows := codes.shape[1]) < 2 * sum(own.basis.shape[1] for own in features) + 10:
            return 0.0
        x, given = design(features, list(codes)), sum(own.basis.shape[1] for own in features[:-2])
        x -= x.mean(axis=0)
        moments = (x[:, :given].T @ x).astype(float)
        left = x[:, given:] - x[:, :given] @ np.linalg.solve(
            moments[:, :given] + 1e-3 * np.eye(given), moments[:, given:]
        ).astype(np.float32)
        if family:  # interactions: each combination's mean goes too, shrunk as if it had 3 more rows with none
            cases = np.ravel_multi_index(codes[:-2], [len(own.basis) for own in features[:-2]])
            left -= np.column_stack(
                [(np.bincount(cases, column) / (np.bincount(cases) + 3))[cases] for column in left.T]
            )
        ours, theirs = (
            part @ _whitener(part.T @ part / rows).T.astype(np.float32)
            for part in np.hsplit(left, [features[-2].basis.shape[1]])
        )
        # Each sum of products is set against its usual variance or its own, whichever is larger.
        squares = (ours.T @ theirs) ** 2 / np.maximum((ours**2).T @ theirs**2, rows)
        return float((np.array([squares.sum(), squares[0, 0]]) / 2 - self._costs(child, [other], rows)[0]).max())

    def _costs(self, child: int, others: list[int], rows: int) -> Floats:
        """BIC's, or what chance reaches among all pairs if that is more."""
        own, theirs = self._features[child], [self._features[v] for v in others]
        freedom = np.array([(own.freedom * one.freedom, 1) for one in theirs])
        return np.asarray(np.maximum(entry_costs(own, theirs, self._level), freedom * np.log(rows) / 2))


def _given_first(covariance: Floats, first: int) -> Floats:
    """Of the other features, given the first so many."""
    crossed = _whitener(covariance[:first, :first]) @ covariance[:first, first:]
    return np.asarray(covariance[first:, first:] - crossed.T @ crossed)


def _whitener(covariance: Floats) -> Floats:
    """Lower triangular, so the first feature stays first. A feature with next to no variance left stays small."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance + 1e-3 * np.eye(covariance.shape[-1]))))
