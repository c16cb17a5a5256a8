"""How far answers lie from the shares in rows that the model never saw, beside simply counting the training rows."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from statistics import mean, median
from typing import Any

import numpy as np
import pandas as pd

import pgm_dask as pgm
from benchmarks import harness
from benchmarks.harness import duration, header, row
from benchmarks.mixed_tables import SIX, UNTUNED, halves
from benchmarks.peers.protocol import timed

LEARNERS: dict[str, Callable[..., Any]] = {
    "network": partial(pgm.learn_bn, progress=False),
    "regression": partial(pgm.learn_bn, cpd="regression", progress=False),
    "tree": partial(pgm.learn_jpt, progress=False),
}
Condition = tuple[Any, Callable[[pd.Series], pd.Series]]  # as a model takes it, and as pandas does


def random_condition(column: pd.Series, rng: np.random.Generator) -> Condition:
    """Some row's value; or for a number, a range that holds 5% to 40% of the rows, and often a tail."""
    if column.dtype.kind not in "iufM" or column[:2000].nunique() <= 5:
        (value,) = column.iloc[[rng.integers(len(column))]].tolist()
        return value, lambda own: own == value
    width = rng.uniform(0.05, 0.4)
    start = float(np.clip(rng.uniform(-0.3, 1), 0, 1 - width))
    low, high = column[:5000].quantile([start, start + width], interpolation="nearest").tolist()
    if start == 0:
        return pgm.between(None, high), lambda own: own <= high
    if start == 1 - width:
        return pgm.between(low, None), lambda own: own >= low
    return pgm.between(low, high), lambda own: own.between(low, high)


def questions(train: pd.DataFrame, test: pd.DataFrame) -> Iterator[tuple[dict[str, Any], dict[str, Any], float, float]]:
    """Event, evidence, and the share in each half, where the evidence has rows enough and clearly moves the answer."""
    rng = np.random.default_rng(1)
    for _ in range(20_000):
        target, *given = names = rng.choice(train.columns, rng.integers(2, 5), replace=False).tolist()
        drawn = {name: random_condition(train[name], rng) for name in names}
        meets = [np.all([drawn[name][1](half[name]) for name in given], axis=0) for half in (train, test)]
        if meets[0].sum() >= min(200, len(train) / 5) and meets[1].any():
            hits = [drawn[target][1](half[target]).to_numpy() for half in (train, test)]
            prior, counted, truth = hits[0].mean(), hits[0][meets[0]].mean(), hits[1][meets[1]].mean()
            if abs(counted - prior) >= max(0.05, 4 * np.sqrt(prior * (1 - prior) / meets[0].sum())):
                yield {target: drawn[target][0]}, {name: drawn[name][0] for name in given}, counted, truth


def measure(name: str, learner: str, count: int) -> tuple[float, str]:
    train, test = halves(name)
    model, asked = LEARNERS[learner](train), list(islice(questions(train, test), count))
    seconds, answers = zip(*(timed(model.probability, event, given) for event, given, _, _ in asked), strict=True)
    counted, truth = np.array([question[2:] for question in asked]).T
    ratio = float(np.abs(answers - truth).mean() / np.abs(counted - truth).mean())
    return ratio, f"{ratio:.2f}, {model.log_likelihood(test[:20_000]).mean():.2f}, {duration(median(seconds))}"


def main() -> None:
    options = harness.parse(__doc__, [*SIX, *UNTUNED], questions=(300, "for each table"))
    warnings.simplefilter("ignore")
    header("Error over that of counting, held-out nats a row, and a question's median time", "table", *LEARNERS)
    for title, group in (("the six", SIX), ("the untuned", UNTUNED)):
        ratios = []
        for name in (name for name in group if name in options.names):
            own, cells = zip(*(measure(name, learner, options.questions) for learner in LEARNERS), strict=True)
            row(name, *cells)
            ratios.append(own)
        if len(ratios) == len(group):
            row(f"mean of {title}", *(f"{mean(column):.2f}" for column in zip(*ratios, strict=True)))


if __name__ == "__main__":
    main()
