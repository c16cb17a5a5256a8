"""The reference networks: read them, sample rows from them, and judge a learned graph against them."""

import gzip
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import DATA, SCRATCH

Edge = tuple[str, str]
Codes = dict[str, np.ndarray]

EIGHT = ("sachs", "child", "insurance", "alarm", "water", "hailfinder", "hepar2", "win95pts")
CHUNK_ROWS = 1_000_000
FRESH_ROWS, FRESH_SEED = 20_000, 2**31


@dataclass(frozen=True)
class Network:
    name: str
    states: dict[str, list[str]]
    parents: dict[str, list[str]]
    tables: dict[str, np.ndarray]  # (parent combinations, states), the first parent slowest

    @property
    def edges(self) -> list[Edge]:
        return [(parent, child) for child, parents in self.parents.items() for parent in parents]

    def codes(self, rows: int, seed: int = 0, chunk: int = 0) -> Codes:
        """Forward sampling: each variable's state numbers."""
        rng = np.random.default_rng([seed, chunk])
        codes: Codes = {}
        for name in TopologicalSorter(self.parents).static_order():
            combination = self._combination(codes, self.parents[name], rows)
            draw = rng.random(rows)
            codes[name] = np.zeros(rows, np.int8)
            for threshold in self.tables[name].cumsum(axis=1).T[:-1]:
                codes[name] += draw >= threshold[combination]
        return codes

    def chunk(self, start: int, rows: int, seed: int = 0, blank: float = 0.0) -> pa.Table:
        """One chunk of the sample as text labels, in shuffled columns, with a share `blank` of the cells null."""
        number, size = start // CHUNK_ROWS, min(CHUNK_ROWS, rows - start)
        codes, rng = self.codes(size, seed, number), np.random.default_rng([seed, number, 1])
        columns = {}
        for name in np.random.default_rng(seed).permutation(list(self.states)).tolist():
            mask = rng.random(size) < blank if blank else None
            columns[name] = pa.DictionaryArray.from_arrays(pa.array(codes[name], mask=mask), self.states[name])
        return pa.table(columns)

    def dictionaries(self, rows: int, seed: int = 0, blank: float = 0.0) -> pa.Table:
        """The sample in memory, as dictionary columns."""
        return pa.concat_tables(self.chunk(start, rows, seed, blank) for start in range(0, rows, CHUNK_ROWS))

    def sample(self, rows: int, seed: int = 0, blank: float = 0.0) -> pa.Table:
        """The sample in memory, as plain text columns."""
        table = self.dictionaries(rows, seed, blank)
        return table.cast(pa.schema(dict.fromkeys(table.column_names, pa.string())))

    def write(self, folder: Path, rows: int, seed: int = 0, blank: float = 0.0) -> Path:
        """The sample as a folder of Parquet files, a chunk each."""

        def write_chunk(start: int) -> None:
            write_text(self.chunk(start, rows, seed, blank), folder / f"part-{start // CHUNK_ROWS:05}.parquet")

        folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(write_chunk, range(0, rows, CHUNK_ROWS)))
        return folder

    def parquet(self, rows: int, seed: int = 0, blank: float = 0.0) -> Path:
        """`write`, once, into the scratch folder."""
        folder = SCRATCH / f"{self.name}-{rows}-{seed}-{blank}"
        if not folder.exists():
            self.write(folder.with_name(folder.name + "-partial"), rows, seed, blank).rename(folder)
        return folder

    def kl(self, edges: Iterable[Edge], rows: int, seed: int = 0) -> float:
        """KL divergence from the truth, in nats on fresh rows, of a graph whose tables are fitted to the sample.

        Every graph gets the same prior, one imaginary row spread over each table, on the sample's first chunk.
        """
        rows = min(rows, CHUNK_ROWS)
        train, fresh = self.codes(rows, seed), self.codes(FRESH_ROWS, FRESH_SEED)
        edges, total = list(edges), 0.0
        for name, states in self.states.items():
            truth = self.tables[name][self._combination(fresh, self.parents[name], FRESH_ROWS), fresh[name]]
            parents = [parent for parent, child in edges if child == name]
            seen, asked = self._combination(train, parents, rows), self._combination(fresh, parents, FRESH_ROWS)
            prior = 1 / np.prod([len(self.states[parent]) for parent in parents], dtype=float)
            cell = _occurrences(seen * len(states) + train[name], asked * len(states) + fresh[name])
            fitted = (cell + prior / len(states)) / (_occurrences(seen, asked) + prior)
            total += np.log(truth / fitted).mean()
        return float(total)

    def _combination(self, codes: Codes, names: list[str], rows: int) -> np.ndarray:
        index = np.zeros(rows, np.int64)
        for name in names:
            index *= len(self.states[name])
            index += codes[name]
        return index


def write_text(table: pa.Table, path: Path, row_group_size: int | None = None) -> None:
    """Leave out Arrow's schema, so that readers meet plain text columns, as in most files, and not dictionaries."""
    pq.write_table(table, path, row_group_size=row_group_size, store_schema=False)


def _occurrences(values: np.ndarray, of: np.ndarray) -> np.ndarray:
    values = np.sort(values)
    return np.searchsorted(values, of, "right") - np.searchsorted(values, of, "left")


def load(name: str) -> Network:
    """Read a BIF file with labelled rows. pyAgrum refuses Child's labels, and rounds to float32."""
    text = gzip.decompress((DATA / "networks" / f"{name}.bif.gz").read_bytes()).decode()
    states = {found[1]: _items(found[2]) for found in re.finditer(r"variable (\S+) \{[^{]*\{([^}]*)\}", text)}
    parents, tables = {}, {}
    for child, given, body in re.findall(r"probability \( (\S+) \|?([^)]*)\) \{([^}]*)\}", text):
        parents[child] = _items(given)
        table = np.zeros([len(states[member]) for member in (*parents[child], child)])
        for labels, numbers in re.findall(r"(?:table|\((.*)\)) (.*);", body):
            row = tuple(states[p].index(label) for p, label in zip(parents[child], _items(labels), strict=True))
            table[row] = [float(number) for number in _items(numbers)]
        tables[child] = (table / table.sum(axis=-1, keepdims=True)).reshape(-1, len(states[child]))
    return Network(name, states, parents, tables)


def _items(text: str) -> list[str]:
    return text.replace(",", " ").split()


def cpdag(edges: Iterable[Edge]) -> dict[frozenset[str], Edge | None]:
    """Each adjacent pair, with its direction if the whole equivalence class shares it (Meek's rules)."""
    edges = {(parent, child) for parent, child in edges}
    pairs: dict[frozenset[str], Edge | None] = dict.fromkeys(map(frozenset, edges))
    parents: dict[str, set[str]] = {name: set() for edge in edges for name in edge}
    for parent, child in edges:
        parents[child].add(parent)

    def apart(a: str, b: str) -> bool:
        return a != b and frozenset((a, b)) not in pairs

    def fixed(a: str, b: str) -> bool:
        return pairs.get(frozenset((a, b))) == (a, b)

    def forced(a: str, b: str) -> bool:
        into_b = [c for c in parents[b] if fixed(c, b)]
        beside_a = [c for c in into_b if pairs.get(frozenset((a, c)), ()) is None]
        return (
            any(fixed(c, a) and apart(c, b) for c in parents[a])
            or any(fixed(a, c) for c in into_b)
            or any(apart(c, d) for c, d in combinations(beside_a, 2))
        )

    found = {(a, b) for a, b in edges if any(apart(a, c) for c in parents[b])}
    while found:
        pairs.update({frozenset(edge): edge for edge in found})
        found = {edge for edge in edges if not fixed(*edge) and forced(*edge)}
    return pairs


def shd(learned: Iterable[Edge], true: Iterable[Edge]) -> int:
    """Structural Hamming distance between equivalence classes: pairs missing, extra or marked differently."""
    ours, theirs = cpdag(learned), cpdag(true)
    return sum(ours.get(pair, "absent") != theirs.get(pair, "absent") for pair in ours | theirs)


def skeleton_f1(learned: Iterable[Edge], true: Iterable[Edge]) -> float:
    ours, theirs = set(map(frozenset, learned)), set(map(frozenset, true))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def side_by_side(columns: int, rows: int, names: Sequence[str] = EIGHT) -> tuple[Path, list[Edge]]:
    """A wide Parquet file of independent samples from these networks in turn, and its true edges."""
    path, members, edges, width = SCRATCH / f"wide-{names[0]}-{columns}-{rows}.parquet", [], [], 0
    while width < columns:
        members.append(network := load(names[len(members) % len(names)]))
        width += len(network.states)
        edges += [(f"{a}_{len(members)}", f"{b}_{len(members)}") for a, b in network.edges]
    if not path.exists():
        arrays = {}
        for number, network in enumerate(members, 1):
            table = network.dictionaries(rows, seed=number)
            arrays |= {f"{name}_{number}": table[name] for name in table.column_names}
        write_text(pa.table(arrays).select(range(columns)), path)
    names = set(pq.read_schema(path).names)
    return path, [edge for edge in edges if names.issuperset(edge)]
