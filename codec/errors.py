"""The one error that users see."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the mend."""


def check_range(name: str, value: int, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, got {value!r}")


def check_array(name: str, array: "np.ndarray", least: int, most: int) -> None:
    if array.dtype.kind not in "iu":
        raise InputError(f"{name} must be integers, got {array.dtype}")
    if array.min() < least or array.max() > most:
        raise InputError(f"{name} must lie in {least}..{most}, got {array.min()}..{array.max()}")
