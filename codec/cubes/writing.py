"""Writes a cube a few lines at a time, in the format that the file's ending names."""

import errno
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from codec.cubes.cube import Shape, check_dtype, check_shape
from codec.cubes.envi import file as envi
from codec.cubes.metadata import Metadata
from codec.cubes.missing import in_type, is_nodata
from codec.cubes.rasters import geotiff, raw
from codec.errors import InputError
from codec.output import PathLike, check_output, is_device, whole_files


class CubeWriter:
    """Takes blocks of (lines, samples, bands), in order.

    NaN and `nodata` in a block are missing values: a float file gets NaN, and an integer file
    `nodata`. Other values are rounded and saturated to fit an integer file, never onto `nodata`.
    """

    def __init__(
        self, store: raw.Store, shape: Shape, dtype: np.dtype, nodata: float | None
    ) -> None:
        self._store, self._nodata = store, nodata
        self.shape, self.dtype = shape, dtype
        self.lines_written = 0

    def write(self, block: np.ndarray) -> None:
        if block.shape[1:] != self.shape[1:] or self.lines_written + len(block) > self.shape[0]:
            raise InputError(
                f"a block of shape {block.shape} does not fit after line {self.lines_written} "
                f"of a {self.shape} cube; write (lines, samples, bands) blocks that add up to it"
            )
        if len(block):
            convert = self._as_floats if self.dtype.kind == "f" else self._as_integers
            self._store(self.lines_written, np.ascontiguousarray(convert(block), self.dtype))
            self.lines_written += len(block)

    def _as_floats(self, block: np.ndarray) -> np.ndarray:
        missing = is_nodata(block, self._nodata)
        if missing is not None and missing.any():
            return np.where(missing, self.dtype.type(np.nan), block)
        return block

    def _as_integers(self, block: np.ndarray) -> np.ndarray:
        if np.can_cast(block.dtype, self.dtype, "equiv"):
            return block
        limits, nodata = np.iinfo(self.dtype), in_type(self._nodata, self.dtype)
        values = block.astype(np.result_type(block.dtype, self.dtype, np.float32))
        missing = ~np.isfinite(values)
        if (declared := is_nodata(block, self._nodata)) is not None:
            missing |= declared
        if nodata is None and missing.any():
            raise InputError(f"{self.dtype} has no nodata value for missing data; write float32")
        values[missing] = 0
        top = limits.max if self.dtype.itemsize < 8 else np.nextafter(limits.max, 0)
        counts = np.rint(values, out=values).clip(limits.min, top, out=values).astype(self.dtype)
        if nodata is not None:
            counts[counts == nodata] = nodata.item() + (-1 if nodata == limits.max else 1)
            counts[missing] = nodata
        return counts


def check_cube_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> list[Path]:
    """Refuse a bad output before a long job. Returns the files that `write_cube` would write."""
    target, sources = Path(path), list(inputs)
    check_output(target, sources)
    ending = target.suffix.lower()
    if is_device(target) or ending in (".npy", *geotiff.ENDINGS):
        return [target]
    if ending not in envi.WRITTEN_ENDINGS:
        raise InputError(
            f"cannot tell the format of {target} from its ending; use .hdr, .img, .dat, .bil, "
            ".bip or .bsq for ENVI, .tif for GeoTIFF, or .npy"
        )
    files = envi.output_files(target)
    for file in files:
        check_output(file, sources)
    envi.check_no_cube_is_split(*files)
    return list(files)


@contextmanager
def write_cube(
    path: PathLike,
    shape: Sequence[int],
    dtype: DTypeLike,
    metadata: Metadata | None = None,
    *,
    inputs: Iterable[PathLike] = (),
    batch: ExitStack | None = None,
) -> Iterator[CubeWriter]:
    """Yield a writer. The cube appears once all its lines are written, or not at all.

    Given a `batch`, its files are closed as usual, but appear only when the batch ends.
    """
    size, kind = check_shape(shape, str(path)), check_dtype(dtype, str(path))
    metadata = metadata or Metadata()
    metadata.check_bands(size[2])
    storable = in_type(metadata.nodata, kind) is not None
    declared = metadata if storable else replace(metadata, nodata=None)
    with ExitStack() as alone:
        drafts = (batch or alone).enter_context(whole_files(*check_cube_output(path, inputs)))
        if shutil.disk_usage(drafts[0].parent).free < math.prod(size) * kind.itemsize:
            raise OSError(errno.ENOSPC, "the cube is larger than the free space")
        if len(drafts) == 2:
            storing = envi.store_envi(drafts[0], drafts[1], size, kind, declared)
        elif drafts[0].suffix.lower() in geotiff.ENDINGS:
            storing = geotiff.store_geotiff(drafts[0], size, kind, declared)
        else:
            storing = raw.store_npy(drafts[0], size, kind)
        with storing as store:
            writer = CubeWriter(store, size, kind, metadata.nodata)
            yield writer
            if writer.lines_written != size[0]:
                raise InputError(
                    f"{path} got {writer.lines_written} of its {size[0]} lines; write them all"
                )
