"""From a discretised table to CPDs of each form. This is where the steps in `structure/` and `parameters/` meet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pgm_dask.core.arrays import Ints, normalised, top
from pgm_dask.core.seeds import stream
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.coded_table import CodedTable
from pgm_dask.network.case_counts import CaseCounts
from pgm_dask.network.counts.column_trees import ordered_variables
from pgm_dask.network.counts.reductions import count_cases
from pgm_dask.network.cpds import CPD
from pgm_dask.network.graph import Parents, parents_first
from pgm_dask.network.knowledge import Knowledge, positions, refuse_large_tables
from pgm_dask.network.parameters import nulls, tree_fit
from pgm_dask.network.parameters.features import Features, all_features, has_heavy_tail
from pgm_dask.network.parameters.regression_fit import Plan, fit_regressions
from pgm_dask.network.parameters.table_fit import Smoother, fit_tables
from pgm_dask.network.structure import enrichment, midbn
from pgm_dask.network.structure.additive_search import Ordered, search_additive
from pgm_dask.network.structure.discretisation import Discretised
from pgm_dask.network.structure.edge_gains import chance_level
from pgm_dask.network.structure.joint_parents import warn_of_missed
from pgm_dask.network.structure.lookups import with_lookups
from pgm_dask.network.structure.midbn import Structure
from pgm_dask.network.structure.parts import rejoined, separate_parts
from pgm_dask.network.structure.rare_variables import with_rare_tables

_REGRESSION_BINS = 64  # a draw weighs every bin, and a range's ends then fall within 2% of the rows
_REGRESSION_ROWS = 2**18  # whose probabilities take 64 MB in a task
_SEARCHED_ROWS = 2**16  # they show a correlation of 0.015
_MOST_SPLITTABLE = 12
_MOST_PARTNERS = 32


@dataclass(frozen=True, eq=False)
class Fitted:
    table: CodedTable  # coded by the CPDs' bins
    cpds: Sequence[CPD]
    counts: CaseCounts
    chosen: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Learner:
    bins: Discretised
    knowledge: Knowledge
    cpd: str
    k: int
    refine: bool
    smooth: bool
    seed: int

    @cached_property
    def structure(self) -> Structure:
        """MidBN on the coarse bins. For other CPDs than tables it only suggests an order, so it may do less."""
        table = self.bins.coarse
        if self.cpd == "table":
            refuse_large_tables(self.knowledge, table.schema, table.sizes)
            return Structure(table, self.knowledge, self.k, self.refine, self.seed)
        loose = replace(self.knowledge, required=[()] * len(table.schema))
        return Structure(table, loose, self.k, self.refine, self.seed, perturbations=1)

    def members(self, ensemble: int) -> list[Fitted]:
        structure = self.structure
        if self.cpd == "table":
            graphs = [structure.parents] if ensemble == 1 else structure.resampled(ensemble)
            return [self._with_tables(self.bins.finer(bins), parents) for bins, parents in self.enriched(graphs)]
        if self.cpd == "tree":
            members = self._with_trees(self._orders(ensemble, structure.parents))
        else:
            table, orders = (
                self.bins.finer(self.bins.paying(_REGRESSION_BINS)),
                self._orders(ensemble, structure.acyclic[0]),
            )
            members = [self._with_regressions(table, order, ensemble) for order in orders]
        warn_of_missed(structure.table.schema, [cpd.parents for cpd in members[0].cpds], structure.triples, self.cpd)
        return members

    def enriched(self, graphs: Sequence[Parents]) -> list[tuple[dict[int, int], Parents]]:
        """The bins and the parents of each graph's tables. Plain frequencies can afford no more of either."""
        if not self.smooth:
            return [({}, graph) for graph in graphs]
        cells, wanted = self.bins.cells, self.bins.paying(enrichment.MOST_BINS)
        (block,), schema = cells.sample(enrichment.SAMPLE_ROWS, stream(self.seed, "enrich")).blocks, cells.schema
        parts = separate_parts(self.structure.dependence, [sum(own, ()) for own in zip(*graphs, strict=True)])
        tasks = []
        for part in parts:
            enricher = enrichment.Enricher(
                part,
                replace(schema, variables=tuple(part.items(schema.variables))),
                tuple(part.items(self.bins.binnings)),
                part.entries(self.bins.ladders),
                part.knowledge(self.knowledge),
                part.families(self.partners),
                len(schema),
            )
            arguments = part.entries(wanted), self.refine
            tasks += [cells.runner.task("search", enricher.enrich, block, part.families(g), *arguments) for g in graphs]
        found = cells.runner.compute(tasks, "Adding weaker parents")
        by_graph = (zip(*found[first :: len(graphs)], strict=True) for first in range(len(graphs)))
        return [
            (
                {p.variables[v]: n for p, own in zip(parts, bins, strict=True) for v, n in own.items()},
                rejoined(parts, parents),
            )
            for bins, parents in by_graph
        ]

    def _with_tables(self, table: CodedTable, parents: Parents) -> Fitted:
        sample = (
            self.structure.sample
            if table is self.bins.coarse
            else table.sample(midbn.SAMPLE_ROWS, stream(self.seed, "sample"))
        )
        smoother = self._smoother(table, self._features(sample) if self.smooth else None)
        return Fitted(table, *fit_tables(table, sample, parents, smoother, self.seed))

    def _smoother(self, table: CodedTable, features: list[Features] | None) -> Smoother:
        pairs = zip(table.schema, table.binnings, strict=True)
        return Smoother(features, [normalised(own.totals(v.smoothed)) for v, own in pairs], self.knowledge.required)

    def _with_regressions(self, table: CodedTable, position: Ints, ensemble: int) -> Fitted:
        sample = table.sample(_REGRESSION_ROWS, stream(self.seed, "sample"))
        features, runner = self._features(sample), table.runner
        if self.refine:
            information = self.structure.dependence.information
            task = runner.task(
                "search", _search, sample.blocks[0], features, information, self._known, position, ensemble == 1
            )
            (ordered,) = runner.compute([task], "Searching for parents and their order")
        else:
            kept = [
                [p for p in own if position[p] < position[child]] for child, own in enumerate(self.structure.acyclic[0])
            ]
            families = [
                dict.fromkeys([*required, *own]) for required, own in zip(self._known.required, kept, strict=True)
            ]
            ordered = Ordered([tuple(sorted([*family][: self._known.max_parents])) for family in families], position)
        cpds: list[CPD] = [
            *self._regressions(table, sample, self._plan(table, features, ordered), range(len(features)))
        ]
        if sample.rows < table.rows and self.refine:
            smoother = self._smoother(table, features)
            cpds = with_rare_tables(table, cpds, self.structure.dependence, self._known, smoother, _SEARCHED_ROWS)
        return Fitted(table, cpds, count_cases(table, cpds))

    def _with_trees(self, orders: list[Ints]) -> list[Fitted]:
        """A tree need not split on a required parent, and its smoothing would lend one group another's heavy tail.

        So a variable with either in its family gets a regression instead.
        """
        structure, seed = self.structure, self.seed
        table, sample = structure.table, structure.sample
        if table.has_nulls:  # a tree needs whole rows, so the network of tables draws what is missing
            filler = table.runner.share(replace(self, smooth=True)._with_tables(table, structure.parents).cpds)
            table = table.map("fill", nulls.completed, filler, stream(seed, "fill"), label="Drawing nulls")
            sample = table.sample(sample.rows, stream(seed, "sample"))
        maker = tree_fit.TreeMaker(table.sizes, ordered_variables(table), structure.dependence.information, self._known)
        cost, strength = tree_fit.tune(sample, maker, orders, stream(seed, "hold-out"))
        members: list[list[CPD]] = [
            list(own) for own in tree_fit.grow_members(table, maker, orders, cost, strength * self.smooth)
        ]
        heavy = {v for v, own in enumerate(zip(table.schema, table.binnings, strict=True)) if has_heavy_tail(*own)}
        for cpds, order in zip(members, orders, strict=True):
            additive = list(self._known.required)
            for child, cpd in enumerate(cpds) if self.smooth else ():
                if tails := heavy.intersection((child, *cpd.parents)):
                    tied = (p for p in self.partners[child] if p in cpd.parents and (child in tails or p in tails))
                    additive[child] = tuple(dict.fromkeys([*additive[child], *tied]))[: self._known.max_parents]
            if children := [child for child, parents in enumerate(additive) if parents]:
                plan = self._plan(table, self._features(sample), Ordered(additive, order))
                for child, regression in zip(children, self._regressions(table, sample, plan, children), strict=True):
                    cpds[child] = regression
        chosen = {"parameter_cost": cost, "shrinkage": strength * self.smooth}
        return [Fitted(structure.table, cpds, count_cases(structure.table, cpds), chosen) for cpds in members]

    def _regressions(self, table: CodedTable, sample: CodedTable, plan: Plan, children: Sequence[int]) -> Sequence[CPD]:
        """A regression can weigh its rows, which is more precise than the sample's draw by weight."""
        if table.drawable:
            sample = table.even_sample(_REGRESSION_ROWS, stream(self.seed, "sample"))
            plan = replace(plan, draw_rate=table.drawable / table.rows)
        return fit_regressions(sample, plan, children)

    def _orders(self, ensemble: int, graph: Parents) -> list[Ints]:
        """Each variable's position: as in the graph for one network, and at random for the members of a mixture."""
        rng = np.random.default_rng(stream(self.seed, "orders"))
        preferred = (
            [parents_first(graph)] if ensemble == 1 else [rng.permutation(len(graph)).tolist() for _ in range(ensemble)]
        )
        return [positions(order, self._known) for order in preferred]

    def _plan(self, table: CodedTable, features: list[Features], ordered: Ordered) -> Plan:
        """A regression's tree may also split on earlier variables that clearly go with its own."""
        p_values, level, splittable = self.structure.dependence.p_values, chance_level(len(features)), []
        for child, own in enumerate(ordered.parents):
            earlier = [v for v in self.partners[child] if ordered.position[v] < ordered.position[child]]
            others = [
                v for v in earlier if self._known.allowed[child, v] and p_values[child, v] < level and self.refine
            ]
            most = max(min(_MOST_SPLITTABLE, self._known.max_parents), len(own))
            splittable.append(tuple(dict.fromkeys([*own, *others]))[:most])
        return Plan(features, ordered_variables(table), ordered.parents, self._known.required, splittable, self.seed)

    def _features(self, sample: CodedTable) -> list[Features]:
        task = sample.runner.task(
            "features", _features_in, sample.blocks[0], sample.schema, sample.binnings, self.partners
        )
        return sample.runner.compute([task], "Preparing features")[0]  # type: ignore[no-any-return]

    @cached_property
    def _known(self) -> Knowledge:
        """For CPDs that are not tables, whose `structure` leaves out the required edges."""
        if not self.refine:
            return self.knowledge
        return with_lookups(self.structure.table, self.structure.dependence.information, self.knowledge)

    @cached_property
    def partners(self) -> Parents:
        """For each variable, the others that share most information with it, strongest first."""
        ranked = (top(row, _MOST_PARTNERS + 1).tolist() for row in self.structure.dependence.information)
        return [tuple(other for other in row if other != v) for v, row in enumerate(ranked)]


def _features_in(block: Block, schema: Any, binnings: Any, partners: Parents) -> list[Features]:
    return all_features(schema, binnings, block.codes, partners)


def _search(block: Block, *arguments: Any) -> Ordered:
    return search_additive(block.codes[:, :: -(-block.rows // _SEARCHED_ROWS)], *arguments)
