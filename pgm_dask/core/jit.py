"""The one way that kernels are compiled.

numba has no public switch for reference counts or wrappers. The private ones here make a network's search about
three times faster, and save a third of the compiling.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, **options: Any) -> F:
    """Compiles on first call, releases the GIL, and keeps the machine code on disk for later processes.

    The cache notices changes to the kernel's own file only, so a kernel and its callees share a file. A kernel pickles
    by value and loses its cache on the way, so tasks call plain functions that call kernels.
    """
    try:
        return cast(F, numba.njit(function, nogil=True, error_model="numpy", cache=True, **options))
    except RuntimeError:  # no writable folder for the cache, as in a read-only install
        return cast(F, numba.njit(function, nogil=True, error_model="numpy", **options))


def scratch_kernel(function: F) -> F:
    """A kernel that is handed its scratch arrays, and so needs no reference counts."""
    return kernel(function, _nrt=False)


def inner(function: F, **options: Any) -> F:
    """A step of a kernel that allocates nothing and is never called from Python.

    It needs no wrapper, which saves compile time, and no reference counts, which are atomic and would cost more than
    a small function's work.
    """
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(function, error_model="numpy", **options))


def small(function: F) -> F:
    """An `inner` step that the optimiser pastes into its callers: a call would copy every array of its named tuples."""
    return inner(function, forceinline=True)


def inlined(function: F) -> F:
    """A step pasted into its caller: numba optimises all of a function's callees anew at each level of calls."""
    return cast(F, numba.njit(function, inline="always"))
