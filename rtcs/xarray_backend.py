"""`xarray.open_dataset(stream, engine="rtcs")`: lines are decoded only when they are used."""

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from codec.errors import InputError

if TYPE_CHECKING:
    from decoder.scene import SceneDecoder

CHUNK_VALUES = 1 << 25


@lru_cache(maxsize=4)
def _open(
    path: str, stamp: tuple[int, int], model: str | None, scene: int | None
) -> "SceneDecoder":
    """Each process reads a stream once. `stamp` tells a rewritten file from the old one."""
    # xarray imports every backend to open any file, so PyTorch must wait until here.
    from rtcs.api.decoding import open_stream, single

    return single(open_stream(path, model, scene=scene))


class _Lines(BackendArray):
    """Holds only names, so that it can be sent to workers that share the file system."""

    def __init__(self, *source: Any, **choices: bool) -> None:
        self._source, self._choices = source, choices
        self.shape, self.dtype = _open(*source).shape, np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        from decoder.scene import SceneDecoder

        opened = _open(*self._source)
        decoder = SceneDecoder(opened.reception, opened.lines, **self._choices)
        wanted = opened.lines[key[0]]
        if isinstance(wanted, int):
            return decoder.read(range(wanted, wanted + 1))[0, *key[1:]]
        parts = [np.empty((0, *self.shape[1:]), self.dtype)[:, *key[1:]]]
        for first, values in decoder.blocks(range(wanted.start, wanted.stop), reuse=True):
            lines = values[(wanted.start - first) % wanted.step :: wanted.step]
            parts.append(lines[:, *key[1:]].copy())
        return np.concatenate(parts)


class StreamBackend(BackendEntrypoint):
    description = "Decode an rtcs stream lazily"

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and Path(filename_or_obj).suffix == ".rtcs"

    def open_dataset(  # type: ignore[override]
        self,
        filename_or_obj: str | os.PathLike,
        *,
        drop_variables: str | Iterable[str] | None = None,
        model: str | os.PathLike | None = None,
        scene: int | None = None,
        fill: bool = False,
        correct: bool = True,
    ) -> xarray.Dataset:
        """`model` is a model file, a folder of them or a packaged name. Lost lines are NaN."""
        path = Path(filename_or_obj).resolve()
        if not path.is_file():
            raise InputError(f"there is no stream file {path}; check the name")
        if model is not None:
            model = str(Path(model).resolve() if Path(model).exists() else model)
        source = (str(path), (path.stat().st_mtime_ns, path.stat().st_size), model, scene)
        decoder = _open(*source)
        described = decoder.metadata.to_dict()
        coordinates: dict[str, Any] = {"line": np.array(decoder.lines)}
        units = (
            {"units": described.pop("wavelength_units")} if "wavelength_units" in described else {}
        )
        for name, field in [("wavelength", "wavelengths"), ("fwhm", "fwhm")]:
            if field in described:
                coordinates[name] = ("band", described.pop(field), units)
        lost = np.zeros(len(decoder.lines), bool)
        for start, stop, _ in decoder.reception.lost(decoder.lines):
            lost[start - decoder.lines.start : stop - decoder.lines.start] = True
        coordinates["lost"] = ("line", lost)
        _, width, bands = decoder.shape
        chunks = {
            "line": max(CHUNK_VALUES // (width * bands) // 4 * 4, 4),
            "sample": width,
            "band": bands,
        }
        lazy = indexing.LazilyIndexedArray(_Lines(*source, fill=fill, correct=correct))
        cube = xarray.Variable(list(chunks), lazy, described, {"preferred_chunks": chunks})
        attributes = {"scene": decoder.reception.scene.number, "losses": decoder.losses()}
        dataset = xarray.Dataset({"cube": cube}, coordinates, attributes)
        if "wavelength" in coordinates:
            dataset = dataset.set_xindex("wavelength")
        return dataset.drop_vars(drop_variables or [], errors="ignore")
