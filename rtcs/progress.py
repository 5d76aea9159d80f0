"""Progress bars: on standard error, after a moment's wait, and never into a pipe."""

from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: float | None, *, shown: bool = True, **style: Any) -> tqdm:
    style.setdefault("unit", " lines")
    return tqdm(
        desc=label, total=total, delay=1, leave=False, disable=None if shown else True, **style
    )
