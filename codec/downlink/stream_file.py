"""Reading streams from files or memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from codec.downlink.recording import Recording
from codec.errors import InputError
from codec.model.library import Library
from codec.output import PathLike

CHUNK_BYTES = 1 << 20
MAX_STREAM_BYTES = 1 << 32  # A stream is held in memory while it is decoded.

StreamPart = bytes | bytearray | memoryview | PathLike
StreamSource = StreamPart | Sequence[StreamPart]


def read_stream(
    source: StreamSource,
    library: Library | None = None,
    *,
    apid: int | None = None,
    scene: int | None = None,
) -> Recording:
    """Several parts are read as one recording, so a packet may even span two of them."""
    parts: list[StreamPart] = list(source) if isinstance(source, list | tuple) else [source]  # type: ignore[list-item]
    recording = Recording(library, apid=apid, scene=scene)
    for part in parts:
        for chunk in _chunks(part):
            recording.feed(chunk)
    is_one_file = len(parts) == 1 and not isinstance(parts[0], bytes | bytearray | memoryview)
    recording.check(str(parts[0]) if is_one_file else "the stream")
    return recording


def _chunks(part: StreamPart) -> Iterator[bytes]:
    if isinstance(part, bytes | bytearray | memoryview):
        yield bytes(part)
        return
    path = Path(part)
    try:
        if path.stat().st_size > MAX_STREAM_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_STREAM_BYTES} bytes; split it by pass"
            )
        with path.open("rb") as file:
            yield from iter(partial(file.read, CHUNK_BYTES), b"")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the name") from error
