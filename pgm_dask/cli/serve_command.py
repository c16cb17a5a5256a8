"""`pgm-dask serve`."""

from typing import Annotated

from typer import Option

from pgm_dask.cli import arguments
from pgm_dask.cli.terminal import tell


def serve(
    model: arguments.ModelPath,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. There is no login.")] = "127.0.0.1",
    target: Annotated[str | None, Option(metavar="VARIABLE", help="Put this variable first, and study it.")] = None,
    storage: arguments.Storage = None,
) -> None:
    """Answer questions in a browser, and as JSON.

    The page is the model's report, where a reader can set evidence. POST /query answers as query --json does. When the
    file is replaced, as by a pipeline, the new model is served.

    \b
      pgm-dask serve people.pgm --target diabetes
      curl localhost:8000/query -d '{"variable": "diabetes", "given": ["age>=40"]}'
    """
    import asyncio

    from pgm_dask.serving import server
    from pgm_dask.serving.model_watcher import ModelWatcher

    watcher = ModelWatcher(model, arguments.storage(storage), target, tell)

    def started(address: str, is_private: bool) -> None:
        if not is_private:
            tell("Warning: this server has no login. Whoever can reach it can read the model, and its counts of rows.")
        tell(f"Serving {watcher.answers.model!r}. Ctrl-C stops it.")
        print(address, flush=True)

    asyncio.run(server.serve(watcher, host, port, started))
