"""Outputs that appear whole or not at all, and never replace an input."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from codec.errors import InputError

PathLike = str | os.PathLike[str]

# What an ENVI data file may add to its header's name.
ENVI_DATA_ENDINGS = ("", ".img", ".dat", ".bil", ".bip", ".bsq", ".raw", ".bin", ".envi")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def envi_partners(path: Path) -> list[Path]:
    """The existing data files of an ENVI header, or the existing headers of a data file."""
    if path.suffix.lower() == ".hdr":
        names = [path.stem + ending for ending in ENVI_DATA_ENDINGS]
    else:
        names = [path.name + ".hdr"]
        if path.suffix.lower() in ENVI_DATA_ENDINGS:
            names.append(path.stem + ".hdr")
    order = [name.lower() for name in names]
    try:
        found = [file for file in path.parent.iterdir() if file.name.lower() in order]
    except OSError:
        return []
    found = [file for file in found if file.is_file()]
    # Letter case matters only where it tells two cubes apart.
    found = [file for file in found if file.name.startswith(path.stem)] or found
    return sorted(found, key=lambda file: order.index(file.name.lower()))


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a target that cannot or must not be written. Call it before a long job."""
    target = Path(path)
    with explained(target):
        if target.is_dir():
            raise InputError(f"{target} is a folder; name a file in it as the output")
        if is_device(target):
            return
        if target.exists():
            for source in map(Path, inputs):
                if any(target.samefile(file) for file in _files_of(source)):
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
            drafts.append(stack.enter_context(_scratch(beside)) / target.name)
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


def is_device(path: Path) -> bool:
    """Whether `path` is a device, pipe or socket."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _files_of(source: Path) -> list[Path]:
    if not source.exists():
        return []
    partners = envi_partners(source)
    if source.suffix.lower() != ".hdr":
        # The stream scene.bin is not the data of the decoded cube scene.hdr + scene.img.
        size = source.stat().st_size
        partners = [
            header
            for header in partners
            if all(data.stat().st_size <= size for data in envi_partners(header))
        ]
    return [source, *partners]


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
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=parent) as scratch:
            yield Path(scratch)
    except BaseException:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def explained(target: Path) -> Iterator[None]:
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
