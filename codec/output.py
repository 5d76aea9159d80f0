"""Outputs that appear whole or not at all, and never replace an input."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from codec.errors import InputError

PathLike = str | os.PathLike[str]

# Any ending may be an ENVI data file's, but with these it is sure to be.
_DATA_ENDINGS = ("", ".img", ".dat", ".bil", ".bip", ".bsq", ".raw", ".bin", ".envi")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def has_data_ending(path: Path) -> bool:
    return path.suffix.lower() in _DATA_ENDINGS


def envi_partners(path: Path) -> list[Path]:
    """The files named like a header's data file, or like a data file's header, likeliest first."""
    stem = path.stem.lower()
    try:
        names = [name for name in os.listdir(path.parent) if name.lower().startswith(stem)]
    except OSError:
        return []
    found = [path.parent / name for name in names if _pair_up(path.name, name)]
    found = [file for file in found if file.is_file()]
    # Letter case matters only where it tells two cubes apart.
    found = [file for file in found if file.name.startswith(path.stem)] or found
    return sorted(found, key=lambda file: (-len(file.stem), file.suffix != ".img", file.name))


def _pair_up(*names: str) -> bool:
    """Whether one could be the other's header: a.hdr or a.img.hdr, for a.img."""
    data, header = sorted(map(str.lower, names), key=lambda name: name.endswith(".hdr"))
    stems = (data, os.path.splitext(data)[0])
    return header.endswith(".hdr") and not data.endswith(".hdr") and header[:-4] in stems


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a target that cannot or must not be written. Call it before a long job."""
    target = Path(path)
    with explained(target):
        if target.is_dir():
            raise InputError(f"{target} is a folder; name a file in it as the output")
        if is_device(target):
            return
        if target.exists():
            names = {target, _destination(target)}
            for source in map(Path, inputs):
                if any(_is_part_of(source, name) for name in names):
                    raise InputError(
                        f"writing {target} would replace the input {source}; name another output"
                    )
        folder = next(parent for parent in _destination(target).parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"cannot write {target}: {folder} is a file; name another output")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"cannot write {target}: {folder} is read-only; name another output")


@contextmanager
def whole_files(*paths: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[list[Path]]:
    """Yield a temporary path for each target, and move them all in once the body succeeds.

    A device or pipe, such as /dev/null, is not replaced: the finished file is copied into it.
    """
    targets, sources = [Path(path) for path in paths], list(inputs)
    for target in targets:
        check_output(target, sources)
    with explained(targets[0]), ExitStack() as stack:
        drafts = []
        for target in targets:
            beside = None if is_device(target) else _destination(target).parent
            drafts.append(stack.enter_context(_scratch(beside)) / _as_utf8(target.name))
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            _publish(draft, target)


@contextmanager
def whole_folder(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files move into `path` once the body succeeds.

    Files that are already in `path` stay, unless a new one has the same name.
    """
    folder, sources = Path(path), list(inputs)
    with explained(folder):
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is not a folder; name a folder as the output")
        with _scratch(_destination(folder)) as scratch:
            yield scratch
            drafts = sorted(file for file in scratch.rglob("*") if not file.is_dir())
            moves = [(draft, folder / draft.relative_to(scratch)) for draft in drafts]
            for _, target in moves:
                check_output(target, sources)
            for draft, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                _publish(draft, target)


@contextmanager
def utf8_path(path: Path) -> Iterator[Path]:
    """GDAL and ONNX take only UTF-8 paths. Any other is reached through links."""
    path = path.absolute()
    if str(path) == _as_utf8(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as links:
        # With the files named like it, such as its header or mask.
        for name in os.listdir(path.parent):
            if name.startswith(path.stem):
                Path(links, _as_utf8(name)).symlink_to(path.parent / name)
        yield Path(links, _as_utf8(path.name))


def _as_utf8(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def is_device(path: Path) -> bool:
    """Whether `path` is a device, pipe or socket."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _is_part_of(source: Path, target: Path) -> bool:
    """Whether `target` is `source` or the other file of its cube."""
    if not source.exists():
        return False
    if target.samefile(source):
        return True
    if not (_pair_up(source.name, target.name) and target.parent.samefile(source.parent)):
        return False
    header, data = (source, target) if source.suffix.lower() == ".hdr" else (target, source)
    if not (has_data_ending(data) or data.name == header.stem):
        return False
    # The stream scene.bin is not the data of the decoded cube scene.hdr + scene.img.
    sizes = (file.stat().st_size for file in envi_partners(header) if has_data_ending(file))
    return header == source or max(sizes, default=0) <= data.stat().st_size


def _destination(target: Path) -> Path:
    """Follow links, so that a link to a bigger disk stays a link."""
    return Path(os.path.realpath(target))


def _publish(draft: Path, target: Path) -> None:
    if is_device(target):
        with draft.open("rb") as source, target.open("wb") as device:
            shutil.copyfileobj(source, device)
    else:
        os.replace(draft, _destination(target))


@contextmanager
def _scratch(parent: Path | None) -> Iterator[Path]:
    """A hidden folder in `parent`. Folders made on the way to it go again if the body fails."""
    made: list[Path] = []
    try:
        if parent is not None:
            made = list(takewhile(lambda folder: not folder.exists(), [parent, *parent.parents]))
            parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as scratch,
            utf8_path(Path(scratch)) as usable,
        ):
            yield usable
    except BaseException:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def printing() -> Iterator[None]:
    """Around writes to standard output, which may be a file on a full disk."""
    with explained("standard output"):
        try:
            yield
        except OSError:
            # Otherwise Python would try the same bytes again at exit, with a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise


@contextmanager
def explained(target: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise InputError(
                f"no room on the disk for {target}; free some space or write elsewhere"
            ) from error
        cause = error.strerror or error.__cause__ or error
        raise InputError(f"cannot write {target}: {cause}; name another output") from error
