"""The first pass over the data: from tiles of stored values to variables."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from pgm_dask.core.arrays import Ints
from pgm_dask.core.draws import sampled_positions, within
from pgm_dask.core.variables import Variable
from pgm_dask.engine.reading import Stripe
from pgm_dask.engine.runner import Runner
from pgm_dask.stats.kinds import ColumnPlan, describe
from pgm_dask.stats.survey import Survey, merge, survey_labels, survey_numbers

# Grids come from a sample of rows, which shrinks as numeric columns multiply.
_SAMPLED_VALUES, _FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 2**23, 2**13, 2**16


def survey_columns(
    runner: Runner, stripes: Sequence[Stripe], plans: dict[str, ColumnPlan], seed: int
) -> dict[str, Variable | str]:
    """For each column its variable, or the reason to leave it out."""
    rows = sum(stripe.rows for stripe in stripes)
    numeric = sum(not plan.is_labels for plan in plans.values())
    wanted = min(max(_SAMPLED_VALUES // max(numeric, 1), _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
    sampled = sampled_positions(seed, wanted if numeric else 0, rows)
    shared = runner.share(plans)
    surveys = [
        runner.task("survey", _survey_tile, tile, shared, within(sampled, stripe.start, stripe.rows))
        for stripe in stripes
        for tile in stripe.tiles
    ]
    merged = runner.reduce("survey-merge", _merge_by_column, surveys)
    groups = [list(plans.values())[first :: runner.threads] for first in range(min(runner.threads, len(plans)))]
    described = runner.compute([runner.task("bins", _describe, merged, g, rows) for g in groups], "Surveying columns")
    return {name: outcome for group in described for name, outcome in group.items()}


def _survey_tile(tile: pa.Table, plans: dict[str, ColumnPlan], sampled: Ints) -> dict[str, Survey]:
    return {
        name: survey_labels(column, pa.types.is_dictionary(plans[name].dtype))
        if plans[name].is_labels
        else survey_numbers(column, sampled)
        for name, column in zip(tile.column_names, tile.columns, strict=True)
    }


def _merge_by_column(tiles: list[dict[str, Survey]]) -> dict[str, Survey]:
    parts = defaultdict(list)
    for tile in tiles:
        for name, survey in tile.items():
            parts[name].append(survey)
    return {name: merge(surveys) for name, surveys in parts.items()}


def _describe(surveys: dict[str, Survey], plans: list[ColumnPlan], rows: int) -> dict[str, Variable | str]:
    return {plan.name: describe(plan, surveys[plan.name], rows) for plan in plans}
