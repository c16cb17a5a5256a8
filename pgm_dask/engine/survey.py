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
from pgm_dask.engine.tasks import READ, Task
from pgm_dask.stats.kinds import ColumnPlan, describe
from pgm_dask.stats.survey import Survey, merge, survey_labels, survey_numbers

# Grids come from a sample of rows, which shrinks as numeric columns multiply.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**23, 2**13, 2**16
_STRIPES_A_THREAD = 4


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
    tasks: list[list[Task]] = []  # by stripe
    for stripe in stripes:
        own = within(sampled, stripe.start, stripe.rows)
        tiles = [runner.task(f"{READ}survey", _survey_tile, tile, shared, own, value_bytes) for tile in stripe.tiles]
        # With stripes enough, one task reads tile after tile, so that all columns of a row stay on one worker.
        groups = [tiles] if len(stripes) >= _STRIPES_A_THREAD * runner.threads else [[tile] for tile in tiles]
        tasks.append([runner.task("survey", _side_by_side, group) for group in groups])
    # A round of its own: merges would take workers' slots, and leave the rows unevenly spread for all later rounds.
    surveys = runner.keep([task for stripe_tasks in tasks for task in stripe_tasks], "Surveying columns")
    merged = runner.reduce("merge", _merge, [runner.task("merge", attrgetter("findings"), task) for task in surveys])
    shares = [list(plans.values())[first :: runner.threads] for first in range(min(runner.threads, len(plans)))]
    results = [runner.task("merge", attrgetter("all_held"), merged)]
    results += [runner.task("bins", _describe, merged, share, rows) for share in shares]
    all_held, *described = runner.compute(results, "Describing columns")
    outcomes = {name: outcome for share in described for name, outcome in share.items()}
    if not all_held:
        return outcomes, None
    held = (runner.task(f"{READ}held", attrgetter("held"), task) for task in surveys)
    return outcomes, [replace(s, tiles=[next(held) for _ in own]) for s, own in zip(stripes, tasks, strict=True)]


def _survey_tile(tile: pa.Table, plans: dict[str, ColumnPlan], sampled: Ints, value_bytes: float) -> _SurveyedTile:
    surveys = {
        name: survey_labels(column, pa.types.is_dictionary(plans[name].dtype))
        if plans[name].is_labels
        else survey_numbers(column, sampled)
        for name, column in zip(tile.column_names, tile.columns, strict=True)
    }
    compact = CompactTile.of(tile)
    fits = compact.nbytes <= value_bytes * tile.num_rows * tile.num_columns
    return _SurveyedTile(_Findings(surveys, fits), compact if fits else None)


def _side_by_side(tiles: list[_SurveyedTile]) -> _SurveyedTile:
    findings, held = _merge([tile.findings for tile in tiles]), [tile.held for tile in tiles if tile.held]
    return _SurveyedTile(findings, CompactTile.side_by_side(held) if findings.all_held else None)


def _merge(tiles: list[_Findings]) -> _Findings:
    parts = defaultdict(list)
    for tile in tiles:
        for name, survey in tile.surveys.items():
            parts[name].append(survey)
    return _Findings({name: merge(surveys) for name, surveys in parts.items()}, all(tile.all_held for tile in tiles))


def _describe(findings: _Findings, plans: list[ColumnPlan], rows: int) -> dict[str, Variable | str]:
    return {plan.name: describe(plan, findings.surveys[plan.name], rows) for plan in plans}
