"""The publish folder: current.pgm, and a folder for each run with its model.pgm and record.json.

Every file is written whole or not at all, and replacing current.pgm is the one step that publishes. The current run is
the one whose model has those bytes, so there is no second file that a kill could leave in disagreement.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pgm_dask.core.errors import ModelFileError, SettingsError
from pgm_dask.core.storage import write_atomically

RECORD_VERSION = 1

Log = Callable[[str], None]

_RUN_NAME = re.compile(r"(\d+)-\d{8}T\d{6}Z")


@dataclass(frozen=True)
class Run:
    folder: Path
    record: dict[str, Any]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Path:
        return self.folder / "model.pgm"

    def note(self, **facts: Any) -> None:
        """Adds to the record, on disk too."""
        self.record.update(facts)
        write_atomically(self.folder / "record.json", json.dumps(self.record, indent=2, default=str).encode() + b"\n")


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self.model = folder, folder / "current.pgm"

    def runs(self) -> Iterator[Run]:
        """Newest first, without those that have no readable record."""
        for _, folder in sorted(self._folders(), reverse=True):
            with suppress(FileNotFoundError, ValueError):
                record = json.loads((folder / "record.json").read_bytes())
                if record["version"] > RECORD_VERSION:
                    raise ModelFileError(f"The run {folder} was made by a newer release. Upgrade pgm-dask.")
                yield Run(folder, record)

    def current(self) -> Run | None:
        """None if nothing is published, or if current.pgm came from no run that is still here."""
        if not self.model.exists():
            return None
        wanted, hint = digest(self.model.read_bytes()), self.recall("current")
        alike = (run for run in self.runs() if _has_passed(run) and run.record["model_sha256"] == wanted)
        newest = next(alike, None)
        if newest is None or newest.name == hint:
            return newest
        return next((run for run in alike if run.name == hint), newest)  # several runs may have learned one model

    def start(self, **facts: Any) -> Run:
        number, now = max(self._folders(), default=(0,))[0] + 1, datetime.now(UTC)
        run = Run(self.folder / f"{number:04d}-{now:%Y%m%dT%H%M%SZ}", {})
        run.note(version=RECORD_VERSION, run=run.name, status="started", started=f"{now:%Y-%m-%dT%H:%M:%SZ}", **facts)
        return run

    def publish(self, run: Run) -> None:
        content = run.model.read_bytes() if run.model.exists() else b""
        if digest(content) != run.record["model_sha256"]:
            raise ModelFileError(f"{run.model} is missing or damaged, so it is not published. Name another run.")
        if self.model.exists() and self.current() is None:  # its only copy, perhaps
            stranger = self.model.read_bytes()
            write_atomically(self.folder / f"replaced-{digest(stranger)[:12]}.pgm", stranger)
        write_atomically(self.model, content)
        self.remember("current", run.name)

    def roll_back(self, name: str | None) -> Run:
        run = self._before_current() if name is None else self._named(name)
        self.publish(run)
        return run

    def remember(self, what: str, word: str) -> None:
        write_atomically(self.folder / f".{what}", word.encode())

    def recall(self, what: str) -> str | None:
        path = self.folder / f".{what}"
        return path.read_text() if path.exists() else None

    def _before_current(self) -> Run:
        """Skips runs that learned the very same model, since going back to them would change nothing."""
        current = run = self.current()
        runs = {run.name: run for run in self.runs()}
        while current and run and run.record["model_sha256"] == current.record["model_sha256"]:
            run = runs.pop(run.record["previous"], None)
        if run is None:
            raise SettingsError(f"{self.folder} holds no run from before its current model. {self._choices()}")
        return run

    def _named(self, name: str) -> Run:
        for run in self.runs():
            if Path(name).name == run.name or (name.isdecimal() and int(name) == int(run.name.partition("-")[0])):
                if not _has_passed(run):
                    status = run.record["status"]
                    raise SettingsError(f"Run {run.name} was never published: it is {status!r}. {self._choices()}")
                return run
        raise SettingsError(f"{self.folder} holds no run {name!r}. {self._choices()}")

    def _choices(self) -> str:
        names = [run.name for run in self.runs() if _has_passed(run)]
        return f"The latest that were published: {', '.join(names[:5])}." if names else "Run the pipeline first."

    def _folders(self) -> list[tuple[int, Path]]:
        return [(int(match[1]), path) for path in self.folder.iterdir() if (match := _RUN_NAME.fullmatch(path.name))]


@contextmanager
def open_store(folder: Path, log: Log) -> Iterator[Store]:
    """One process at a time. The system frees the lock when its holder ends, however it ends."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            log(f"Waiting for another run in {folder}")
            lock.acquire()
        yield Store(folder)
    except OSError as error:
        raise ModelFileError(
            f"Cannot publish in {folder}: {error.strerror or error}. Check its free space and access, and run again."
        ) from error
    finally:
        lock.release()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def fingerprint(*facts: Any) -> str:
    return digest(json.dumps(facts, sort_keys=True, default=str).encode())


def _has_passed(run: Run) -> bool:
    return run.record["status"] in ("accepted", "published")
