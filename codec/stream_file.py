"""Reading streams from files or memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from codec.assembly import Assembler, Scene
from codec.errors import InputError
from codec.output import PathLike
from codec.scan import Scanner

CHUNK_BYTES = 1 << 20
MAX_STREAM_BYTES = 1 << 32  # A stream is held in memory while it is decoded.

StreamPart = bytes | bytearray | memoryview | PathLike
StreamSource = StreamPart | Sequence[StreamPart]


@dataclass(frozen=True)
class Recording:
    scenes: list[Scene]
    files: list[Path]
    size: int
    other_bytes: int  # Damaged packets, other APIDs, idle packets and noise.
    repeats: int


def read_stream(source: StreamSource) -> Recording:
    """Several parts are read as one recording, so a packet may even span two of them."""
    parts: list[StreamPart] = list(source) if isinstance(source, list | tuple) else [source]  # type: ignore[list-item]
    files = [Path(part) for part in parts if not isinstance(part, bytes | bytearray | memoryview)]
    assembler = Assembler()
    for part in parts:
        for chunk in _chunks(part):
            assembler.feed(chunk)
    assembler.feed(b"", ended=True)
    scanner = assembler.scanner
    scenes = [scene for scene in assembler.scenes if scene.stripes]
    if not scenes:
        raise no_stripes(", ".join(map(str, files)) or "the stream", scanner)
    other = scanner.bytes_read - scanner.bytes_in_packets
    return Recording(scenes, files, scanner.bytes_read, other, assembler.repeats)


def no_stripes(name: str, scanner: Scanner) -> InputError:
    return InputError(
        f"{name} holds no whole stripe in its {scanner.bytes_read} bytes; "
        "give a stream that `rtcs encode` or a core wrote"
    )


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
