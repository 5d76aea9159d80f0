"""The one error that users see."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the mend."""


def check_range(name: str, value: int, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, got {value!r}")
