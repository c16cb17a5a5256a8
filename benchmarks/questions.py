"""Time questions to a fitted model, beside pyjpt, pgmpy and pyAgrum. Each figure is the median over varied ones."""

import json
from argparse import Namespace
from random import Random
from typing import Any

import pgm_dask as pgm
from benchmarks import SCRATCH, harness, mixed_tables, networks, peers
from benchmarks.harness import repeated, row, speedup
from benchmarks.peers import Absent
from benchmarks.peers.protocol import ask_each

MIN_LEAF = 0.01
POSTERIORS, OBSERVED = 100, 5


def with_ranges(event: dict[str, Any]) -> dict[str, Any]:
    return {name: pgm.between(*value) if isinstance(value, list) else value for name, value in event.items()}


def tree(options: Namespace) -> None:
    path = harness.as_parquet(rows := mixed_tables.flights(options.shrink), "flights")
    asked = [
        ({"arr_delay": [delay, delay + 45]}, {"origin": origin, "dep_delay": [delay, delay + 60]})
        for origin in ("EWR", "JFK", "LGA")
        for delay in range(-10, 60, 10)
    ]
    model = pgm.learn_jpt(path, min_leaf=MIN_LEAF, progress=False)
    pairs = [(with_ranges(query), with_ranges(given)) for query, given in asked]
    model.log_likelihood(rows.head())
    ours = {
        "probability": ask_each(lambda pair: model.probability(pair[0], given=pair[1]), pairs)["seconds"],
        "most_probable": ask_each(lambda pair: model.most_probable(given=pair[1]), pairs)["seconds"],
        "log_likelihood": repeated(lambda: model.log_likelihood(rows))[0] / len(rows),
    }
    peer = peers.run("pyjpt", "questions", path, MIN_LEAF, json.dumps(asked), limit=options.limit)
    if isinstance(peer, Absent):
        peer, note = Absent(peer.reason), f"{len(model.leaves)} leaves"  # a limit on all three bounds none of them
    else:
        note = f"{len(model.leaves)} leaves against {peer['leaves']}"
    row("`probability`, flights", "pyjpt", *speedup(ours["probability"], peer, 20, "probability"), note)
    row("`most_probable`, flights", "pyjpt", *speedup(ours["most_probable"], peer, 20, "most_probable"), "")
    note = f"a row; we score all {len(rows):,}, the peer 2,000"
    row("`log_likelihood`, flights", "pyjpt", *speedup(ours["log_likelihood"], peer, 1000, "log_likelihood"), note)


def network(name: str, options: Namespace) -> None:
    """All three answer on one network: ours, learned and exported."""
    truth, exported, random = networks.load(name), SCRATCH / f"{name}.xmlbif", Random(0)
    model = pgm.learn_bn(truth.parquet(100_000 // options.shrink), progress=False)
    model.export(exported)
    asked = []
    for case in truth.sample(POSTERIORS).to_pylist():
        target, *observed = random.sample(list(case), 1 + OBSERVED)
        asked.append((target, {column: case[column] for column in observed}))
    ours = ask_each(lambda question: model.posterior(question[0], given=question[1]).probabilities, asked)
    for label, target in ("pgmpy", 1), ("pyAgrum", 1 / 3):
        peer = peers.run(label.lower(), "posteriors", exported, json.dumps(asked), limit=options.limit)
        if isinstance(peer, Absent):
            peer, note = Absent(peer.reason), ""
        else:
            pairs = zip(ours["answers"], peer["answers"], strict=True)
            note = f"answers agree within {max(abs(a[value] - b[value]) for a, b in pairs for value in a):.0e}"
        row(f"`posterior`, {name}, {OBSERVED} observed", label, *speedup(ours["seconds"], peer, target), note)


def main() -> None:
    options = harness.parse(__doc__, ("flights", "alarm", "hepar2"), limit=harness.limit(120), shrink=harness.SHRINK)
    harness.header("Questions", "question", "against", "our time", "its time", "times faster", "target", "notes")
    for name in options.names:
        if name == "flights":
            tree(options)
        else:
            network(name, options)


if __name__ == "__main__":
    main()
