"""The command that sets a model's rates beside those of a table."""

from typing import Annotated

from typer import Option

from pgm_dask.cli import arguments
from pgm_dask.cli.paths import load_for
from pgm_dask.cli.terminal import say, say_json, table

_SHOWN = 20


def check(
    model: arguments.ModelPath,
    data: arguments.Data,
    target: Annotated[str | None, Option(metavar="VARIABLE", help="Check this variable under each condition.")] = None,
    json: arguments.Json = False,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    storage: arguments.Storage = None,
) -> None:
    """Print the model's rates beside a dataset's, worst first.

    \b
      pgm-dask check people.pgm people.parquet --target diabetes
    """
    from pgm_dask.columns.wording import statement
    from pgm_dask.core.words import label
    from pgm_dask.engine.connecting import connected

    loaded = load_for("check", "check", model, storage)
    with connected(workers, scheduler):
        frame = loaded.check(data, target, storage_options=arguments.storage(storage))
    rates = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if json:
        return say_json(
            {"rates": [rate | {key: _plain(rate[key]) for key in ("value", "condition")} for rate in rates]}
        )
    lines = [
        (
            label(statement(rate["variable"], rate["value"]), 40),
            label(statement(rate["given"], rate["condition"]), 40),
            f"{rate['rows']:,}",
            f"{rate['observed']:.3f} ({rate['low']:.3f} to {rate['high']:.3f})",
            "ruled out" if rate["modelled"] is None else f"{rate['modelled']:.3f}",
        )
        for rate in rates[:_SHOWN]
    ]
    table([("chance of", "given", "rows", "observed (95%)", "modelled"), *lines], "<<>>>")
    if len(rates) > _SHOWN:
        say(f"These are the worst {_SHOWN} of {len(rates):,}; --json has all.")


def _plain(value: object) -> object:
    """A set of values as a list, in a fixed order."""
    return sorted(value, key=str) if isinstance(value, frozenset) else value
