"""Files of named variables (MATLAB, HDF5, NetCDF), listed in one form without loading them."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

Index = tuple[slice, ...]

NETCDF_ENDINGS = (".nc", ".nc4", ".cdf")
_MASK_ATTRIBUTES = {"valid_range", "valid_min", "valid_max", "missing_value"}
_MATLAB_NUMBERS = {"double", "single"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}
_CHUNK_CACHE_BYTES = 256 << 20
_CHUNK_CACHE_SLOTS = 100_003
_ONE_NETCDF_CALL = threading.RLock()  # The C library is not thread-safe, even between files.


@dataclass(frozen=True)
class Variable:
    """An array, with its axes as the program that wrote it saw them. A group has no axes.

    `read` gives stored values. If `masked`, they are masked where the CF conventions say so, and
    `default_fill` is among those.
    """

    name: str
    shape: tuple[int, ...] = ()
    read: Callable[[Index], np.ndarray] = lambda index: np.empty(0)
    numeric: bool = True
    matlab: bool = False
    dimensions: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    masked: bool = False
    default_fill: float | None = None

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]

    def values(self) -> np.ndarray:
        return np.ravel(np.asarray(self.read((slice(None),) * len(self.shape))))

    def text(self, attribute: str) -> str:
        value = next(iter(np.ravel(self.attributes.get(attribute, ""))), "")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    def numbers(self, attribute: str) -> tuple[float, ...]:
        return tuple(map(float, np.ravel(self.attributes.get(attribute, ()))))


def list_variables(path: Path, *, default_fill: bool = True) -> list[Variable]:
    """Without `default_fill`, NetCDF's default fill value is masked only if others are."""
    if path.suffix.lower() in NETCDF_ENDINGS:
        return _netcdf(path, default_fill)
    import h5py

    # MATLAB v7.3 is HDF5 inside.
    if path.suffix.lower() == ".mat" and not h5py.is_hdf5(path):
        return _matlab_v5(path)
    variables = _hdf5(path)
    # Plain HDF5 has no default fill value: there, 65535 is saturation.
    is_netcdf = "_NCProperties" in variables[0].attributes
    if is_netcdf or any(_MASK_ATTRIBUTES & set(item.attributes) for item in variables):
        masked = {it.name: it for it in _netcdf(path, default_fill and is_netcdf) if it.masked}
        return [masked.get(item.name, item) for item in variables]
    return variables


def _netcdf(path: Path, default_fill: bool) -> list[Variable]:
    import netCDF4

    def walk(group: Any) -> Iterator[Variable]:
        yield Variable(group.path.lstrip("/"), attributes=_netcdf_attributes(group))
        for name, item in group.variables.items():
            attributes = _netcdf_attributes(item)
            numeric = isinstance(item.datatype, np.dtype) and item.dtype.kind in "iuf"
            has_default = numeric and item.dtype.itemsize > 1 and "_FillValue" not in attributes
            masked = bool(_MASK_ATTRIBUTES & set(attributes)) or (has_default and default_fill)
            masked = masked and numeric and item.ndim > 1
            if item.ndim > 1 and file.disk_format == "HDF5":
                item.set_var_chunk_cache(_CHUNK_CACHE_BYTES, _CHUNK_CACHE_SLOTS)
            yield Variable(
                f"{group.path}/{name}".lstrip("/"),
                item.shape,
                partial(_read_netcdf, file, item, masked),
                numeric,
                dimensions=item.dimensions,
                attributes=attributes,
                masked=masked,
                default_fill=float(netCDF4.default_fillvals[item.dtype.str[1:]])
                if masked
                else None,
            )
        for child in group.groups.values():
            yield from walk(child)

    content = np.memmap(path, np.uint8, "r")
    with _ONE_NETCDF_CALL, warnings.catch_warnings(action="ignore"):
        file = netCDF4.Dataset(
            # Latin-1 passes any file name's bytes through.
            os.fsencode(path.absolute()).decode("latin-1"),
            encoding="latin-1",
            # From disk, a classic file that was cut short would read as zeros.
            memory=content if bytes(content[:3]) == b"CDF" else None,  # type: ignore[arg-type]
        )
        return list(walk(file))


def _netcdf_attributes(item: Any) -> dict[str, Any]:
    attributes = {}
    for name in item.ncattrs():
        with suppress(KeyError, AttributeError):  # Of a type that netCDF4 does not read.
            attributes[name] = item.getncattr(name)
    return attributes


def _read_netcdf(file: Any, item: Any, masked: bool, index: Index) -> np.ndarray:
    """`file` is passed so that it stays open."""
    with _ONE_NETCDF_CALL, warnings.catch_warnings(action="ignore"):
        item.set_auto_maskandscale(False)
        if masked and hasattr(item, "_Unsigned"):
            # netCDF4 heeds _Unsigned only while it scales.
            stored = item[index]
            item.set_auto_maskandscale(True)
            return np.ma.array(stored, mask=np.ma.getmask(item[index]))
        item.set_auto_mask(masked)
        return item[index]


def _hdf5(path: Path) -> list[Variable]:
    import h5py

    file = h5py.File(path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES, rdcc_nslots=_CHUNK_CACHE_SLOTS)
    variables = [Variable("", attributes=file.attrs)]

    def visit(name: str, item: Any) -> None:
        if name.startswith("#"):
            return
        if not isinstance(item, h5py.Dataset) or item.shape is None:
            variables.append(Variable(name, attributes=item.attrs))
            return
        numeric = item.dtype.kind in "iuf"
        plain = Variable(name, item.shape, item.__getitem__, numeric, attributes=item.attrs)
        if "MATLAB_class" not in item.attrs:
            dimensions = tuple(map(_dimension_name, item.dims))
            variables.append(replace(plain, dimensions=dimensions))
        elif numeric and plain.text("MATLAB_class") in _MATLAB_NUMBERS:
            reversed_axes = partial(_read_reversed, item)
            variables.append(Variable(name, item.shape[::-1], reversed_axes, matlab=True))

    file.visititems(visit)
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
