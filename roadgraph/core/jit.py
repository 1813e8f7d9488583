"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, cached on disk wherever a folder is writable.

    Serial kernels are safe under threads, forks and Dask alike; parallelism comes from tiles.
    """
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))
