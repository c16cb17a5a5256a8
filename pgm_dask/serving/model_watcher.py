"""Follows a model file, so that the server has what a pipeline last published, or else the last file that was good."""

import asyncio
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pgm_dask.asking.joint_model import JointModel
from pgm_dask.core.errors import ModelFileError, PgmError, QueryError
from pgm_dask.core.storage import as_os_errors, filesystem_of, is_local, read_bytes, without_credentials
from pgm_dask.loading import model_in
from pgm_dask.serving.answers import Answers

T = TypeVar("T")

_STAMPS = ("size", "mtime", "created", "ino", "ETag", "LastModified")  # of `info`, on a disk or in a store


class ModelWatcher:
    """All work on a model runs on one thread, in the order asked, which leaves the event loop free to refuse."""

    def __init__(
        self, path: str, storage_options: dict[str, Any] | None, target: str | None, tell: Callable[[str], None]
    ) -> None:
        self._path, self._options, self._target, self._tell = path, storage_options, target, tell
        self._name, self._stamp = without_credentials(path), object()
        self._worker, self._looking = ThreadPoolExecutor(1), asyncio.Lock()
        self._complaint = ""
        content = self._new_content()
        assert content is not None
        self.answers = self._opened(content)
        self.is_local = is_local(filesystem_of(path, storage_options)[0])

    async def run(self, work: Callable[[Answers], T]) -> T:
        if self.is_local:  # looking costs microseconds, so no answer comes from a file that was already replaced
            await self.refresh()
        return await asyncio.wrap_future(self._worker.submit(work, self.answers))

    async def refresh(self) -> None:
        async with self._looking:
            try:
                content = self._new_content() if self.is_local else await asyncio.to_thread(self._new_content)
                if content is not None:
                    self.answers = await asyncio.wrap_future(self._worker.submit(self._opened, content))
                    self._tell(f"Now serving {self.answers.model!r}")
                    self._complaint = ""
            except Exception as error:  # whatever is wrong with the new file, the old model still answers
                complaint = str(error) if isinstance(error, PgmError) else repr(error)
                if complaint != self._complaint:
                    self._tell(f"Warning: the earlier model is still served. {complaint}")
                self._complaint = complaint

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _new_content(self) -> bytes | None:
        """None if the file is as it was. It is stamped before it is read, so a change in between is seen next time."""
        try:
            with as_os_errors():
                filesystem, path = filesystem_of(self._path, self._options)
                filesystem.invalidate_cache()
                info = filesystem.info(os.path.realpath(path) if is_local(filesystem) else path)
            if (stamp := [info.get(key) for key in _STAMPS]) == self._stamp:
                return None
            content = read_bytes(self._path, self._options)
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise ModelFileError(f"Cannot open the model {self._name}: {cause}. Check the path.") from error
        self._stamp = stamp
        return content

    def _opened(self, content: bytes) -> Answers:
        model = model_in(content, self._name)
        if not isinstance(model, JointModel):
            raise QueryError(
                f"serve needs a model from bn, jpt or clusters, and {self._name} is {model!r}. "
                "Learn one with pgm-dask learn."
            )
        return Answers(model, hashlib.sha256(content).hexdigest()[:16], self._target)
