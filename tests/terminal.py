"""Runs the command in this process, as a user would in a shell."""

import io
import json
import shlex
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

from pgm_dask.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def command(line, *more, status=0):
    """`line` is split as by a shell, and `more` are further arguments as they are."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
        warnings.simplefilter("default", UserWarning)
        main([*shlex.split(line), *map(str, more)])
    result = Result(ended.value.code or 0, out.getvalue(), err.getvalue())
    assert result.status == status, result
    return result


def refusal(line, *more):
    """The one message that a mistake gets."""
    result = command(line, *more, status=2)
    assert result.out == "" and result.err.startswith("Error: ") and result.err.count("\n") == 1, result
    return result.err
