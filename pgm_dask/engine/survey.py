"""The first pass over the data: from tiles of stored values to variables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from pgm_dask.core.arrays import Ints
from pgm_dask.core.draws import sampled_positions, within
from pgm_dask.core.variables import Variable
from pgm_dask.engine.compact import CompactTile
from pgm_dask.engine.reading import Stripe
from pgm_dask.engine.runner import Runner
from pgm_dask.engine.tasks import READ
from pgm_dask.stats.kinds import ColumnPlan, describe
from pgm_dask.stats.survey import Survey, merge, survey_labels, survey_numbers

# Grids come from a sample of rows, which shrinks as numeric columns multiply.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**23, 2**13, 2**16


class _Findings(NamedTuple):
    surveys: dict[str, Survey]
    all_held: bool


@dataclass(frozen=True)
class _SurveyedTile:
    findings: _Findings
    held: CompactTile | None

    def __sizeof__(self) -> int:  # workers spill and place data by this
        return self.held.nbytes if self.held else 0


def survey_columns(
    runner: Runner, stripes: Sequence[Stripe], plans: dict[str, ColumnPlan], seed: int
) -> tuple[dict[str, Variable | str], list[Stripe] | None]:
    """For each column its variable, or the reason to leave it out; and the stripes, if the workers could hold them.

    They hold a table that is small, or that takes no more than its codes will, a byte for each value.
    """
    rows = sum(stripe.rows for stripe in stripes)
    numeric = sum(not plan.is_labels for plan in plans.values())
    wanted = min(max(_SAMPLED_VALUES // max(numeric, 1), _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
    sampled = sampled_positions(seed, wanted if numeric else 0, rows)
    shared, value_bytes = runner.share(plans), max(1, runner.task_bytes / 4 / (rows * len(plans)))
    tiles = [
        runner.task("survey", _survey_tile, tile, shared, within(sampled, stripe.start, stripe.rows), value_bytes)
        for stripe in stripes
        for tile in stripe.tiles
    ]
    merged = runner.reduce("merge", _merge, [runner.task("merge", attrgetter("findings"), tile) for tile in tiles])
    groups = [list(plans.values())[first :: runner.threads] for first in range(min(runner.threads, len(plans)))]
    results = [runner.task("merge", attrgetter("all_held"), merged)]
    results += [runner.task("bins", _describe, merged, group, rows) for group in groups]
    kept, (all_held, *described) = runner.keep_and_compute(tiles, results, "Surveying columns")
    held = (runner.task(f"{READ}held", attrgetter("held"), tile) for tile in kept)
    outcomes = {name: outcome for group in described for name, outcome in group.items()}
    return outcomes, [replace(s, tiles=[next(held) for _ in s.tiles]) for s in stripes] if all_held else None


def _survey_tile(tile: pa.Table, plans: dict[str, ColumnPlan], sampled: Ints, value_bytes: float) -> _SurveyedTile:
    surveys = {
        name: survey_labels(column, pa.types.is_dictionary(plans[name].dtype))
        if plans[name].is_labels
        else survey_numbers(column, sampled)
        for name, column in zip(tile.column_names, tile.columns, strict=True)
    }
    compact = CompactTile(tile)
    fits = compact.nbytes <= value_bytes * tile.num_rows * tile.num_columns
    return _SurveyedTile(_Findings(surveys, fits), compact if fits else None)


def _merge(tiles: list[_Findings]) -> _Findings:
    parts = defaultdict(list)
    for tile in tiles:
        for name, survey in tile.surveys.items():
            parts[name].append(survey)
    return _Findings({name: merge(surveys) for name, surveys in parts.items()}, all(tile.all_held for tile in tiles))


def _describe(findings: _Findings, plans: list[ColumnPlan], rows: int) -> dict[str, Variable | str]:
    return {plan.name: describe(plan, findings.surveys[plan.name], rows) for plan in plans}
