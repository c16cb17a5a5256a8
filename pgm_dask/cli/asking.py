"""The commands that need a model and no data."""

from json import dumps
from typing import Annotated, Any

from typer import Argument, Option

import pgm_dask
from pgm_dask.cli import options
from pgm_dask.core.errors import QueryError

Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def query(
    model: options.ModelPath,
    variable: Annotated[str, Argument(metavar="VARIABLE", help="The column to ask about.")],
    given: options.Given = None,
    json: Json = False,
    method: options.Method = "auto",
    seed: options.Seed = 0,
    storage: options.Storage = None,
) -> None:
    """Print one variable's distribution, given some evidence.

    \b
      pgm-dask query flights.pgm arr_delay --given 'origin=JFK' --given 'dep_delay>=30'
    """
    from pgm_dask.cli import conditions, posteriors

    loaded = load_for("query", "posterior", model, storage)
    posterior = loaded.posterior(variable, conditions.evidence(loaded._schema, given or []), method=method, seed=seed)
    facts = posteriors.facts(loaded.variables[variable], posterior, given or [])
    print(dumps(facts, default=str, indent=2)) if json else posteriors.show(facts)


def show(model: options.ModelPath, json: Json = False, storage: options.Storage = None) -> None:
    """Print a model's variables, edges or leaves, and settings."""
    from pgm_dask.cli import summaries

    loaded = pgm_dask.load(model, options.storage(storage))
    print(dumps(summaries.facts(loaded), default=str, indent=2)) if json else summaries.show(loaded)


def report(
    model: options.ModelPath,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The page to write, as report.html.")],
    target: Annotated[str | None, Option(metavar="VARIABLE", help="Show what this variable goes with.")] = None,
    storage: options.Storage = None,
) -> None:
    """Write what a model learned as one HTML page that opens offline."""
    from pgm_dask.report import write_report

    options.require_own_file(output, [model])
    storage_options = options.storage(storage)
    write_report(pgm_dask.load(model, storage_options), output, target=target, storage_options=storage_options)


def export(
    model: options.ModelPath,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="Its extension chooses the format.")],
    storage: options.Storage = None,
) -> None:
    """Write a Bayesian network for other programs.

    The network goes to .bif, .xmlbif or .net, and its graph alone to .graphml or .dot. Names that the format cannot
    hold are changed, and listed in FILE.names.json.
    """
    load_for("export", "export", model, storage).export(output, options.storage(storage))


def load_for(command: str, method: str, path: str, storage: str | None) -> Any:
    """The model, if it is of a kind that has the method."""
    from pgm_dask.cli.summaries import kind_of

    model = pgm_dask.load(path, options.storage(storage))
    if not hasattr(model, method):
        needed = {"export": "one Bayesian network", "assign": "one tree, from jpt or clusters"}
        raise QueryError(
            f"The model is a {kind_of(model)}, and {command} needs {needed.get(method, 'a bn, jpt or clusters model')}. "
            "Learn one with pgm-dask learn."
        )
    return model
