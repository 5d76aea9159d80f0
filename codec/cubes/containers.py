"""Files of named variables (MATLAB, HDF5, NetCDF), listed in one form without loading them."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

Index = tuple[slice, ...]

_MATLAB_NUMBERS = {"double", "single"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}
_CHUNK_CACHE_BYTES = 256 << 20


@dataclass(frozen=True)
class Variable:
    """A numeric array, with its axes as the program that wrote it saw them."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[Index], np.ndarray]
    matlab: bool = False
    dimensions: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]

    def values(self) -> np.ndarray:
        return np.ravel(self.read((slice(None),) * len(self.shape)))

    def text(self, attribute: str) -> str:
        value = next(iter(np.ravel(self.attributes.get(attribute, ""))), "")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def numbers(self, attribute: str) -> tuple[float, ...]:
        return tuple(map(float, np.ravel(self.attributes.get(attribute, ()))))


def list_variables(path: Path) -> list[Variable]:
    import h5py

    # MATLAB v7.3 and NetCDF-4 are HDF5 inside.
    if h5py.is_hdf5(path) or path.suffix.lower() not in (".mat", ".nc", ".cdf"):
        return _hdf5(path)
    return _matlab_v5(path) if path.suffix.lower() == ".mat" else _netcdf_classic(path)


def _hdf5(path: Path) -> list[Variable]:
    import h5py

    variables = []

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or item.shape is None or name.startswith("#"):
            return
        if item.dtype.kind not in "iuf":
            return
        plain = Variable(name, item.shape, item.__getitem__, attributes=item.attrs)
        if "MATLAB_class" not in item.attrs:
            dimensions = tuple(map(_dimension_name, item.dims))
            variables.append(replace(plain, dimensions=dimensions))
        elif plain.text("MATLAB_class") in _MATLAB_NUMBERS:
            reversed_axes = partial(_read_reversed, item)
            variables.append(Variable(name, item.shape[::-1], reversed_axes, matlab=True))

    h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=100_003).visititems(visit)
    return variables


def _dimension_name(dimension: Any) -> str:
    return str(dimension[0].name.rpartition("/")[2] if len(dimension) else dimension.label)


def _read_reversed(dataset: Any, index: Index) -> np.ndarray:
    return np.transpose(dataset[index[::-1]])


def _matlab_v5(path: Path) -> list[Variable]:
    from scipy.io import loadmat, whosmat

    @cache
    def load(name: str) -> np.ndarray:
        with warnings.catch_warnings(action="error"):
            return np.asarray(loadmat(path, variable_names=[name], appendmat=False)[name])

    def read(name: str, index: Index) -> np.ndarray:
        return load(name)[index]

    return [
        Variable(name, shape, partial(read, name), matlab=True)
        for name, shape, kind in whosmat(path, appendmat=False)
        if kind in _MATLAB_NUMBERS
    ]


def _netcdf_classic(path: Path) -> list[Variable]:
    from scipy.io import netcdf_file

    file = netcdf_file(path, mmap=True)

    def read(name: str, index: Index) -> np.ndarray:
        # A copy, because the map closes with the file.
        return np.array(file.variables[name].data[index])

    return [
        Variable(name, item.shape, partial(read, name), False, item.dimensions, item._attributes)
        for name, item in file.variables.items()
        if item.data.dtype.kind in "iuf"
    ]
