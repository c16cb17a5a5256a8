"""Regresses the outcome on treatment and confounders, then averages its predictions with every row given each value of
the treatment (the g-formula). A mean is fitted by least squares, and a chance by logistic regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pgm_dask.core.arrays import Floats, Ints
from pgm_dask.network.effects.missed_terms import missed_term
from pgm_dask.network.effects.terms import Terms

# Ridges, as the precisions of normal priors on log odds. They only keep a fit finite: a confounder whose coefficient
# is shrunk goes on confounding. Interactions are held harder, for the sake of groups with few rows.
_TREND, _BEND, _INTERACTION = 0.1, 1.0, 4.0
_FOR_A_MEAN = 0.1  # scales them, since a row says far more about a mean than about log odds
_WIDEST_INTERACTING = 8  # columns of one confounder
_MOST_INTERACTIONS, _MOST_MISSED = 256, 12
_NEWTON_STEPS, _SETTLED = 50, 1e-3  # nats that the last step gained; the next would gain about the square of that
# A row is out of a treatment's reach if its chance of that is below this part of the treatment's share of all rows.
_OUT_OF_REACH = 0.05


@dataclass(frozen=True, eq=False)
class Study:
    design: Floats  # (rows, columns): 1, the confounders' terms, then a run of `modifiers` columns for each group
    ridge: Floats
    modifiers: Floats  # 1, and the trends with which the effect may vary
    groups: Ints  # each row's value of the treatment
    outcomes: Floats
    weights: Floats
    is_chance: bool
    coefficients: Floats  # on all rows; a resample starts from them

    @classmethod
    def of(cls, groups: Ints, outcomes: Floats, terms: Sequence[Terms], weights: Floats, is_chance: bool) -> "Study":
        """With the confounders' terms, and any steps and products that the outcome calls for."""
        study, none = cls._with(groups, outcomes, terms, weights, is_chance), np.empty((len(groups), 0))
        trends = np.hstack([none, *(own.trends for own in terms if own.trends.shape[1] <= _WIDEST_INTERACTING)])
        for _ in range(_MOST_MISSED):
            scores = study.design @ study.coefficients
            means = expit(scores) if is_chance else scores
            variances = weights * means * (1 - means) if is_chance else weights
            if (term := missed_term(study.design, trends, weights * (outcomes - means), variances)) is None:
                break
            terms = [*terms, Terms(none, term[:, None])]
            study = cls._with(groups, outcomes, terms, weights, is_chance)
        return study

    @classmethod
    def _with(cls, groups: Ints, outcomes: Floats, terms: Sequence[Terms], weights: Floats, is_chance: bool) -> "Study":
        ones, count = np.ones((len(groups), 1)), int(groups.max()) + 1
        narrow = [own.trends for own in terms if own.trends.shape[1] <= _WIDEST_INTERACTING]
        modifiers = np.hstack([ones, *narrow])[:, : max(_MOST_INTERACTIONS // count, 1)]
        parts = [(ones, 1e-9), *((own.trends, _TREND) for own in terms), *((own.bends, _BEND) for own in terms)]
        for group in range(count):
            inside = modifiers * (groups == group)[:, None]
            parts += [(inside[:, :1], _TREND), (inside[:, 1:], _INTERACTION)]
        ridge = np.concatenate([np.full(part.shape[1], own) for part, own in parts]) * (1 if is_chance else _FOR_A_MEAN)
        design = np.hstack([part for part, _ in parts])
        start = cls(design, ridge, modifiers, groups, outcomes, weights, is_chance, np.zeros(len(ridge)))
        return replace(start, coefficients=start._fitted(weights))

    @property
    def count(self) -> int:
        return int(self.groups.max()) + 1

    def standardised(self, seed: int | None = None) -> Floats:
        """The mean outcome under each value of the treatment: in the rows, or in the resample that the seed draws."""
        weights, coefficients, rows = self.weights, self.coefficients, len(self.weights)
        if seed is not None:
            weights = weights * np.bincount(np.random.default_rng(seed).integers(rows, size=rows), minlength=rows)
            coefficients = self._fitted(weights)
        common, own = np.split(coefficients, [self._shared])
        scores = (self.design[:, : self._shared] @ common)[:, None] + self.modifiers @ own.reshape(self.count, -1).T
        return np.asarray(weights @ (expit(scores) if self.is_chance else scores) / weights.sum())

    def out_of_reach(self) -> Floats:
        """For each value of the treatment, the share of rows whose confounders all but rule it out."""
        design, shares = self.design[:, : self._shared], np.zeros(self.count)
        ridge = self.ridge[: self._shared] / (1 if self.is_chance else _FOR_A_MEAN)
        for group in range(self.count):
            has_it = (self.groups == group).astype(float)
            chances = expit(design @ _logistic(design, has_it, self.weights, ridge, np.zeros(len(ridge))))
            is_out = chances < _OUT_OF_REACH * np.average(has_it, weights=self.weights)
            shares[group] = np.average(is_out, weights=self.weights)
        return shares

    @property
    def _shared(self) -> int:
        return len(self.ridge) - self.count * int(self.modifiers.shape[1])

    def _fitted(self, weights: Floats) -> Floats:
        drawn = np.flatnonzero(weights)
        design, outcomes, weights = self.design[drawn], self.outcomes[drawn], weights[drawn]
        if self.is_chance:
            return _logistic(design, outcomes, weights, self.ridge, self.coefficients)
        centre = np.average(outcomes, weights=weights)
        fitted = _solved(design, weights, self.ridge, (weights * (outcomes - centre)) @ design)
        fitted[0] += centre
        return fitted


def _logistic(design: Floats, outcomes: Floats, weights: Floats, ridge: Floats, coefficients: Floats) -> Floats:
    """By Newton's method from these coefficients, halving a step until it gains."""

    def fit(trial: Floats) -> float:
        scores = design @ trial
        return float(weights @ (outcomes * scores - np.logaddexp(0, scores)) - ridge @ trial**2 / 2)

    best = fit(coefficients)
    for _ in range(_NEWTON_STEPS):
        chances, before = expit(design @ coefficients), best
        slope = (weights * (outcomes - chances)) @ design - ridge * coefficients
        step = _solved(design, weights * chances * (1 - chances), ridge, slope)
        while (best := fit(coefficients + step)) < before - _SETTLED:
            step /= 2
        coefficients = coefficients + step
        if best - before < _SETTLED:
            break
    return coefficients


def _solved(design: Floats, weights: Floats, ridge: Floats, slope: Floats) -> Floats:
    scaled = design * np.sqrt(weights)[:, None]
    return np.asarray(np.linalg.solve(scaled.T @ scaled + np.diag(ridge), slope))
