"""The commands that write a folder of Parquet files: score, predict, impute, assign and sample."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from pgm_dask.cli import arguments
from pgm_dask.cli.paths import load_for
from pgm_dask.cli.terminal import say
from pgm_dask.core.storage import without_credentials

if TYPE_CHECKING:
    from pgm_dask.asking.answered_tables import Answers

Out = Annotated[str, Option("--output", "-o", metavar="OUT", help="A folder of Parquet files, replaced when whole.")]
Prefix = Annotated[str, Option(metavar="TEXT", help="Put before the new columns' names, if the input has them.")]


def score(
    model: arguments.ModelPath,
    data: arguments.Data,
    output: Out,
    surprise: Annotated[bool, Option("--surprise", help="Add surprise_<column>: which values are odd.")] = False,
    prefix: Prefix = "",
    method: arguments.Method = "auto",
    seed: arguments.Seed = 0,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    storage: arguments.Storage = None,
    progress: arguments.Progress = None,
) -> None:
    """Copy a dataset, adding each row's log_likelihood.

    It is in nats, and lowest for the most unusual rows. A dependency network adds pseudo_log_likelihood instead.
    """
    from pgm_dask.asking.answered_tables import scores

    loaded = load_for("--surprise", "surprise" if surprise else "predict", model, storage)
    _write(scores(loaded, surprise, prefix, method, seed), data, output, workers, scheduler, storage, progress)


def predict(
    model: arguments.ModelPath,
    data: arguments.Data,
    output: Out,
    target: Annotated[
        list[str] | None,
        Option(metavar="VARIABLE", help="Default: the tree's targets, else the variables that DATA lacks, else all."),
    ] = None,
    statistic: Annotated[
        Literal["mean", "median", "mode"] | None, Option(help="Default: the likeliest category, or a number's mean.")
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add probability_<target>=<value> too.")] = False,
    prefix: Prefix = "",
    method: arguments.Method = "auto",
    seed: arguments.Seed = 0,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    storage: arguments.Storage = None,
    progress: arguments.Progress = None,
) -> None:
    """Copy a dataset, adding predicted_<target> to each row.

    \b
      pgm-dask predict people.pgm patients.parquet -o predicted --target diabetes --probabilities
    """
    from pgm_dask.asking.answered_tables import predictions
    from pgm_dask.tables.opening import open_source

    loaded = load_for("predict", "predict", model, storage)
    source = open_source(data, storage_options=arguments.storage(storage))
    lacking = [name for name in loaded.variables if name not in source.schema.names]
    targets = target or loaded.settings.get("targets") or lacking or loaded.variables
    answers = predictions(loaded, targets, statistic, probabilities, prefix, method, seed)
    _write(answers, source, output, workers, scheduler, storage, progress)


def impute(
    model: arguments.ModelPath,
    data: arguments.Data,
    output: Out,
    draw: Annotated[bool, Option("--draw", help="Draw the fills at random; repeat with other seeds.")] = False,
    method: arguments.Method = "auto",
    seed: arguments.Seed = 0,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    storage: arguments.Storage = None,
    progress: arguments.Progress = None,
) -> None:
    """Copy a dataset, filling its nulls from the rest of each row.

    A null becomes the likeliest label, or the mean of a number. Other values stay as they are.
    """
    from pgm_dask.asking.answered_tables import imputations

    answers = imputations(load_for("impute", "impute", model, storage), draw, method, seed)
    _write(answers, data, output, workers, scheduler, storage, progress)


def assign(
    model: arguments.ModelPath,
    data: arguments.Data,
    output: Out,
    prefix: Prefix = "",
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    storage: arguments.Storage = None,
    progress: arguments.Progress = None,
) -> None:
    """Copy a dataset, adding each row's leaf, or cluster.

    Leaves have the numbers that pgm-dask show gives them.
    """
    from pgm_dask.asking.answered_tables import Answers, Step

    answers = Answers([Step(load_for("assign", "assign", model, storage)._leaf_job, f"{prefix}leaf")])
    _write(answers, data, output, workers, scheduler, storage, progress)


def sample(
    model: arguments.ModelPath,
    n: Annotated[int, Option("--rows", "-n", metavar="N", help="How many rows. Memory does not grow with it.")],
    output: Out,
    given: arguments.Given = None,
    method: arguments.Method = "auto",
    seed: arguments.Seed = 0,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    storage: arguments.Storage = None,
    progress: arguments.Progress = None,
) -> None:
    """Draw new rows, with the training data's columns and types.

    \b
      pgm-dask sample people.pgm -n 1000000 -o synthetic --given 'age>=40'
    """
    from pgm_dask.cli.given import evidence
    from pgm_dask.engine.connecting import connected
    from pgm_dask.tables.writing import write_parquet

    loaded = load_for("sample", "sample", model, storage)
    frame = loaded._sample_lazily(n, evidence(loaded._schema, given or []), method=method, seed=seed)
    with connected(workers, scheduler) as client:
        rows = write_parquet(
            frame, output, client=client, storage_options=arguments.storage(storage), progress=progress
        )
    _done(rows, output)


def _write(
    answers: "Answers",
    data: Any,
    output: str,
    workers: int | None,
    scheduler: str | None,
    storage: str | None,
    progress: bool | None,
) -> None:
    from pgm_dask.engine.connecting import connected
    from pgm_dask.tables.opening import open_source

    storage_options = arguments.storage(storage)
    source = open_source(data, storage_options=storage_options)
    with connected(workers, scheduler) as client:
        _done(answers.write(source, output, client, storage_options, progress), output)


def _done(rows: int, output: str) -> None:
    say(f"Wrote {rows:,} row{'s' * (rows != 1)} to {without_credentials(output)}")
