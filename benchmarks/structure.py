"""How close learned graphs come to the true networks, beside bnlearn, pyAgrum and PyBNesian."""

from argparse import Namespace
from pathlib import Path

import pyarrow.csv

import pgm_dask as pgm
from benchmarks import SCRATCH, harness, networks, peers
from benchmarks.harness import header, row, verdict
from benchmarks.networks import EIGHT, Edge, Network, shd, skeleton_f1
from benchmarks.peers import Absent, Result
from benchmarks.peers.protocol import timed

RIVALS = {
    "bnlearn hc": ("bnlearn", "hc"),
    "bnlearn tabu": ("bnlearn", "tabu"),
    "pyAgrum greedy": ("pyagrum", "greedy"),
    "pyAgrum MIIC": ("pyagrum", "miic"),
    "PyBNesian hc": ("pybnesian", "hc"),
}
LARGE = {"pigs": ["PyBNesian hc"], "munin": []}  # the peers worth waiting for
BLANK = 0.2

Score = tuple[int, float] | Absent


def rival_graph(rival: str, network: Network, options: Namespace) -> Result:
    peer, job = RIVALS[rival]
    if not options.limit or rival not in LARGE.get(network.name, RIVALS):
        return peers.NOT_RUN
    path = network.parquet(options.rows, options.seed) if peer == "pybnesian" else as_csv(network, options)
    key = f"{peer}-{job}-{network.name}-{options.rows}-{options.seed}"
    return harness.cached(key, lambda: peers.run(peer, job, path, limit=options.limit))


def as_csv(network: Network, options: Namespace) -> Path:
    path = SCRATCH / f"{network.name}-{options.rows}-{options.seed}.csv"
    if not path.exists():
        pyarrow.csv.write_csv(network.sample(options.rows, options.seed), path)
    return path


def our_graph(network: Network, options: Namespace, blank: float = 0.0) -> tuple[float, list[Edge]]:
    seconds, model = timed(pgm.learn_bn, network.parquet(options.rows, options.seed, blank), progress=False)
    return seconds, list(model.graph.edges)


def compare(network: Network, options: Namespace) -> dict[str, Score]:
    def score(edges: list[Edge]) -> Score:
        return shd(edges, network.edges), network.kl(edges, options.rows, options.seed)

    seconds, edges = our_graph(network, options)
    scores = {"pgm-dask": score(edges)}
    for rival in RIVALS:
        graph = rival_graph(rival, network, options)
        scores[rival] = graph if isinstance(graph, Absent) else score(graph["edges"])
    cells = [each if isinstance(each, Absent) else f"{each[0]}, {each[1]:.4f}" for each in scores.values()]
    row(f"{network.name} ({len(network.states)}, {len(network.edges)})", *cells, harness.duration(seconds))
    return scores


def summarise(table: list[dict[str, Score]]) -> None:
    columns = {name: [each for line in table if not isinstance(each := line[name], Absent)] for name in table[0]}
    totals = {name: sum(distance for distance, _ in column) for name, column in columns.items()}
    row("total distance, the eight", *(totals[name] if len(columns[name]) == len(EIGHT) else "" for name in totals), "")
    print(f"\nTotal distance {totals['pgm-dask']} ({verdict('≤ 170', totals['pgm-dask'] <= 170)}).")
    if len(columns["bnlearn tabu"]) == len(EIGHT):
        pairs = zip(columns["pgm-dask"], columns["bnlearn tabu"], strict=True)
        wins = sum(round(ours[1], 4) <= round(tabu[1], 4) for ours, tabu in pairs)
        print(f"KL, to four decimals, no worse than tabu's on {wins} of 8 ({verdict('≥ 6', wins >= 6)}).")


def blanked(options: Namespace) -> None:
    alarm = networks.load("alarm")
    header("Alarm with cells blanked at random", "blanked", "skeleton F1", "distance", "time", "target")
    scores = []
    for share in (0.0, BLANK):
        seconds, edges = our_graph(alarm, options, share)
        scores.append(f1 := skeleton_f1(edges, alarm.edges))
        target = verdict("> 0.85, loses ≤ 0.05", f1 > 0.85 and scores[0] - f1 <= 0.05) if share else ""
        row(f"{share:.0%}", f"{f1:.3f}", shd(edges, alarm.edges), harness.duration(seconds), target)


def main() -> None:
    options = harness.parse(
        __doc__,
        [*EIGHT, *LARGE, "blanked"],
        rows=(100_000, "rows to sample"),
        seed=(0, "seed of the sample"),
        limit=harness.limit(90),
    )
    pgm.learn_bn(networks.load("sachs").parquet(10_000), progress=False)  # loads the kernels
    if names := [name for name in options.names if name != "blanked"]:
        title = f"Structural Hamming distance, then KL divergence in nats, at {options.rows:,} rows"
        header(title, "network (variables, edges)", "pgm-dask", *RIVALS, "our time")
        table = {name: compare(networks.load(name), options) for name in names}
        if table.keys() >= set(EIGHT):
            summarise([table[name] for name in EIGHT])
    if "blanked" in options.names:
        blanked(options)


if __name__ == "__main__":
    main()
