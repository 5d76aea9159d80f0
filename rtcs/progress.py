"""Progress bars: on standard error, after a moment's wait, and never into a pipe."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: float | None, *, shown: bool = True, **style: Any) -> tqdm:
    style.setdefault("unit", " lines")
    return tqdm(
        desc=label, total=total, delay=1, leave=False, disable=None if shown else True, **style
    )


@contextmanager
def elapsed_time(label: str) -> Iterator[None]:
    """A running clock, for a tool that cannot say how far it has got."""
    done = threading.Event()
    with progress_bar(label, None, bar_format="{desc}: {elapsed}") as bar:

        def tick() -> None:
            while not done.wait(1):
                bar.update()

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()
