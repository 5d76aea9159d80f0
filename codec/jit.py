"""Compiling inner loops with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """The loop lets other threads run. Its machine code is kept, if any cache can be written."""

    def decorate(function: Function) -> Function:
        loop = njit(nogil=True, **options)(function)
        with suppress(RuntimeError):
            loop.enable_caching()
        return loop

    return decorate
