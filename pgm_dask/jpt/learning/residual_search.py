"""The search for splits in a tree with linked leaves: by what the node's own links leave unexplained.

Direct a node's forest away from a candidate. Splitting on it then gains, for every other variable, what the side says
about that variable once its parent is known. So each link gives residuals in both directions, a candidate is scored on
those that point away from it, and a dependence that runs along the links gains nothing. `growth` runs it in tasks.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from pgm_dask.core.arrays import Bools, Codes, Floats, Ints
from pgm_dask.jpt.kernels.residuals import Fitted, Terms, fitted_terms, residuals
from pgm_dask.jpt.kernels.splitter import candidate_splits
from pgm_dask.jpt.learning.forests import Forest, ForestSearch, mid_ranks, normal_scores
from pgm_dask.jpt.learning.growth import LEAST_GAIN, Front, thinned
from pgm_dask.jpt.learning.impurity import MOST_IMPURITY_VARIABLES, ImpuritySearch
from pgm_dask.learning.blocks import Block
from pgm_dask.learning.interactions import MOST_TERMS, interacting_triples

_ROOT_ROWS, _FEWEST_SCORED_ROWS = 20_000, 1024  # are scored at each depth, shared among its nodes; and in each at least
_INTERACTION_WORK = 2**27  # rows times the cube of the terms, at each depth: 4,096 rows of the most terms
_MOST_TRIPLES = 2  # in a node; its children find the next
_LABEL_TERMS = 8  # a variable's commonest labels each have a term
# The best of many cuts gains by chance about so many standard deviations, plus so many times its heaviest term.
_CHANCE_ERRORS, _CHANCE_TERMS = 3.0, 4.0
_CLASS_SHARE = 0.25  # a gain grows with p(1 - p) of the sides' shares, and this is its largest
_SURE_LINK = 10.0  # nats, which chance gives one pair in some hundred thousand


class _Node(NamedTuple):
    """What all candidates of a node need, worked out once."""

    scored: Ints  # rows
    parents: Ints  # of its forest
    terms: Fitted
    weights: Floats  # by term, as are the next two
    links: Ints
    is_upward: Bools
    products: Ints  # (products, 2) terms that interact with a third
    rare: dict[int, tuple[Floats, float]]  # by variable with rare classes: rows by bin, and its best pair's nats


@dataclass(frozen=True, eq=False)
class ResidualSearch:
    prepares: ClassVar[bool] = True

    plain: ImpuritySearch  # for its candidates and weights
    forests: ForestSearch
    beyond_chance: bool  # if so, a node whose best split gains no more than chance would stays a leaf

    @property
    def candidates(self) -> Ints:
        return self.plain.candidates

    @property
    def surrogate_candidates(self) -> Ints:
        return self.plain.surrogate_candidates

    def prepare(self, block: Block, front: Front) -> list[_Node | None]:
        """None for a node that is too small to split."""
        return [self._node(block, front, rows) if len(rows) >= 2 * front.min_leaf else None for rows in front.rows()]

    def _node(self, block: Block, front: Front, rows: Ints) -> _Node:
        most = max(_FEWEST_SCORED_ROWS, _ROOT_ROWS * len(rows) // len(front.order))
        codes = block.codes.take(scored := self.forests.some_rows(block.codes, rows, most), axis=1)
        gains, strongest = self.forests.gains(codes), np.zeros(len(codes))
        np.maximum.at(strongest, self.forests.pairs, gains.nats[:, None])
        forest = self.forests.best(gains, len(scored), 2**31)
        terms, weights, links, is_upward = self._terms(gains.tally, forest, front)
        fitted, left = fitted_terms(codes, self.plain.sizes, forest.groups, terms)
        # Near-copies have little left, yet would gain as much from their tenth split as from their first.
        weights = weights * self.plain.weights[terms.variable] / max(self.plain.weights.max(), 1e-300) * left / 2
        rare = {v: (gains.tally[v, : len(flags)], float(strongest[v])) for v, flags in self.forests.rare.items()}
        products = self._products(codes, fitted, weights * ~is_upward, front, len(rows) / len(front.order))
        return _Node(scored, forest.parents, fitted, weights, links, is_upward, products, rare)

    def _products(self, codes: Codes, terms: Fitted, weights: Floats, front: Front, share: float) -> Ints:
        """Pairs of terms whose product goes with a third, so that a split may shift it and neither of the two.

        Under the forest, a product of three variables' residuals has a mean of zero. Each variable's first term is
        tried before any second one.
        """
        tried = np.flatnonzero(weights)
        places = np.arange(len(tried)) - np.searchsorted(terms.variable[tried], terms.variable[tried])
        luck = np.random.default_rng([front.seed, front.depth]).random(len(tried))
        tried = tried[np.lexsort((luck, places))[:MOST_TERMS]]
        most = max(int(_INTERACTION_WORK * share) // max(len(tried), 1) ** 3, _FEWEST_SCORED_ROWS)
        some = codes.take(thinned(np.arange(codes.shape[1]), most), axis=1)
        dense = residuals(some, self.plain.sizes, Fitted._make(field[tried] for field in terms))
        triples, squares = interacting_triples(dense.T[1:].copy(), terms.variable[tried])
        best = np.argsort(-squares * weights[tried[triples]].min(axis=1), kind="stable")[:_MOST_TRIPLES]
        return np.unique(tried[triples[best]][:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2), axis=0)

    def best(
        self, block: Block, front: Front, candidates: Ints, prepared: list[_Node | None]
    ) -> tuple[Floats, Ints, Bools]:
        count, rules = len(prepared), self.plain.rules(candidates, front.min_leaf)._replace(margin=0.0, most_a_row=1.0)
        gains, variables, sides = np.full(count, -np.inf), np.full(count, -1), np.zeros((count, 256), bool)
        has_rare = np.isin(candidates, list(self.forests.rare))
        for node, (rows, own) in enumerate(zip(front.rows(), prepared, strict=True)):
            if own is None:
                continue
            scored, points_away = own.scored, _lies_under(own.parents, candidates)[:, own.links] == own.is_upward
            dense = residuals(block.codes.take(scored, axis=1), rules.sizes, own.terms)
            scales = np.ascontiguousarray(points_away * own.weights)
            if len(own.products):
                products = dense[:, 1 + own.products].prod(axis=2)
                dense = np.hstack([dense, products / (np.sqrt((products**2).mean(axis=0)) + 1e-6)])
                scales = np.hstack([scales, scales[:, own.products].min(axis=2)])
                dense, scales = np.ascontiguousarray(dense), np.ascontiguousarray(scales)
            found, ways = candidate_splits(block.codes, rules, rows, scored, dense, scales)
            # Under chance a gain is a weighted sum of chi-squares, with this mean and spread, at the best of many cuts.
            found -= scales.sum(axis=1)
            spread, heaviest = np.sqrt(2 * (scales**2).sum(axis=1)), scales.max(axis=1, initial=0)
            sure = found - _CHANCE_ERRORS * spread - _CHANCE_TERMS * heaviest
            for i in np.flatnonzero((found > -np.inf) & has_rare):
                tally, strongest = own.rare[candidates[i]]
                # A rare flag's link would not outlast the splits to come, so it counts toward this one.
                sure[i] = max(sure[i], strongest - _SURE_LINK if np.count_nonzero(tally) == 2 else -np.inf)
                found[i] = max(found[i], sure[i] * self._rarity(candidates[i], tally, ways[i, : len(tally)]))
            if self.beyond_chance:
                found[sure < 0] = -np.inf
            found = np.where(
                found > -np.inf, (found * front.factors[node, candidates] / len(scored)).clip(LEAST_GAIN), found
            )
            best = found.argmax()
            gains[node], variables[node], sides[node] = found[best], candidates[best], ways[best]
        return gains, variables, sides

    def _rarity(self, variable: int, tally: Floats, goes_right: Bools) -> float:
        """For a split that sets rare classes apart: how many times more it would gain if they were common.

        By its few rows alone it would come last, when other splits had scattered them beyond recognition.
        """
        is_rare = self.forests.rare[variable]
        for side in (tally * goes_right, tally * ~goes_right):
            if side.any() and is_rare[np.flatnonzero(side)].all():
                return float(_CLASS_SHARE * tally.sum() / side.sum())
        return 1.0

    def _terms(self, tally: Floats, forest: Forest, front: Front) -> tuple[Terms, Floats, Ints, Bools]:
        """The terms; and for each its weight, the lower end of its link, and whether it is about the upper end.

        A number has its normal score, its distance from the median, and its slope on the given number. Labels have an
        indicator for each of the commonest.
        """
        distinct, ranks, parents = np.count_nonzero(tally, axis=1), mid_ranks(tally), forest.parents
        is_number = self.forests.bins.ordered | (distinct == 2)
        commonest = np.argsort(-tally, axis=1, kind="stable")[:, :_LABEL_TERMS]
        shares = np.take_along_axis(tally, commonest, axis=1) / np.maximum(tally.sum(axis=1, keepdims=True), 1)
        weights = (1 - shares) * (shares > 0)  # which adds up to the degrees of freedom
        weights[is_number] = 0
        weights[is_number, :3] = distinct[is_number, None] > [1, 2, 1]

        lower = np.flatnonzero(distinct > 1)
        if len(lower) > MOST_IMPURITY_VARIABLES:
            luck = np.random.default_rng([front.seed, front.depth]).random(len(tally))[lower] * (
                self.plain.weights[lower] + 1e-9
            )
            lower = np.sort(lower[np.argsort(-luck)[:MOST_IMPURITY_VARIABLES]])
        linked = lower[parents[lower] >= 0]
        own = np.concatenate([lower, parents[linked]])
        given = np.concatenate([np.where(parents[lower] < 0, lower, parents[lower]), linked])
        used = weights[own] > 0
        used[:, 2] &= ~is_number[own] | (is_number[given] & (given != own))
        side, slot = np.nonzero(used)
        own, given = own[side], given[side]
        values, of_numbers = np.zeros((len(own), 256)), is_number[own]
        values[np.flatnonzero(~of_numbers), commonest[own, slot][~of_numbers]] = 1
        shapes = np.stack([normal_scores(tally), np.abs(ranks - 0.5)])
        values[of_numbers] = shapes[slot[of_numbers] % 2, own[of_numbers]]
        factors = np.where(((slot == 2) & of_numbers)[:, None], ranks[given] - 0.5, 1.0)
        links = np.concatenate([lower, linked])[side]
        return Terms(own, given, values, factors), weights[own, slot], links, side >= len(lower)


def _lies_under(parents: Ints, candidates: Ints) -> Bools:
    """(candidates, variables): whether the candidate is that variable or a descendant of it."""
    under = np.zeros((len(candidates), len(parents)), bool)
    which, above = np.arange(len(candidates)), candidates
    while len(which):
        under[which, above] = True
        above = parents[above]
        which, above = which[above >= 0], above[above >= 0]
    return under
