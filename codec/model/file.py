"""Model files: an encoder, its sensor and its decoder's weights, as safetensors."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from codec.encoder import Encoder
from codec.errors import InputError
from codec.geometry import Geometry
from codec.model.prior import Prior
from codec.model.sensor import Sensor
from codec.output import PathLike, whole_files

FILE_VERSION = 1
ENDING = ".safetensors"
MAX_FILE_BYTES = 1 << 30
PACKAGED = Path(__file__).parent.parent / "models"
DEFAULT_MODEL = "aviris-1pct"


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """`decoder_shape` and `decoder_weights` are the decoder package's, but for their prior."""

    encoder: Encoder
    sensor: Sensor
    decoder_shape: Mapping[str, Any]
    decoder_weights: Mapping[str, np.ndarray] = field(repr=False)
    training: Mapping[str, Any] = field(default_factory=dict)
    name: str = "model"
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        self.sensor.metadata.check_bands(self.geometry.bands)
        if max(self.sensor.blank_bands, default=0) >= self.geometry.bands:
            raise InputError(f"blank bands {self.sensor.blank_bands} are not all the model's")

    @property
    def geometry(self) -> Geometry:
        return self.encoder.geometry

    @cached_property
    def prior(self) -> Prior:
        return Prior(self.decoder_weights, self.geometry.bands)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, identity={self.encoder.identity:06x}, {self.geometry})"

    def to_bytes(self) -> bytes:
        tensors = {f"encoder.{name}": value for name, value in self.encoder.tensors.items()}
        tensors |= {f"decoder.{name}": value for name, value in self.decoder_weights.items()}
        tensors = {name: np.array(value, order="C") for name, value in tensors.items()}
        record = {
            "version": FILE_VERSION,
            "geometry": asdict(self.geometry),
            "sensor": self.sensor.to_dict(),
            "decoder": dict(self.decoder_shape),
            "training": dict(self.training),
        }
        record["sha256"] = _checksum(record, tensors)
        return safetensors.numpy.save(tensors, {"rtcs": json.dumps(record)})

    def save(self, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
        with whole_files(path, inputs=inputs) as (draft,):
            draft.write_bytes(self.to_bytes())


ModelSource = Model | PathLike


def packaged_names() -> list[str]:
    return sorted(file.name.removesuffix(ENDING) for file in PACKAGED.glob(f"*{ENDING}"))


def load_model(source: ModelSource = DEFAULT_MODEL) -> Model:
    """A model file, or a packaged model by name. Loading runs no code from the file."""
    if isinstance(source, Model):
        return source
    path = Path(source)
    if path.is_file():
        return _read(path)
    if str(source) in packaged_names():
        return _packaged(str(source))
    raise InputError(
        f"there is no model file {path}; name one, or one of {', '.join(packaged_names())}"
    )


def is_model_file(path: Path) -> bool:
    """Whether it begins as safetensors files do: a length, then JSON."""
    with path.open("rb") as file:
        return file.read(10)[4:] == b'\0\0\0\0{"'


@cache
def _packaged(name: str) -> Model:
    return _read(PACKAGED / f"{name}{ENDING}")


def _checksum(record: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _read(path: Path) -> Model:
    def part(prefix: str) -> dict[str, np.ndarray]:
        names = (name for name in tensors if name.startswith(prefix))
        return {name.removeprefix(prefix): tensors[name] for name in names}

    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES} bytes")
        with safe_open(path, "numpy") as file:
            if "rtcs" not in (file.metadata() or {}):
                raise InputError("it was not written by `rtcs fit`")
            record = json.loads(file.metadata()["rtcs"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}
        if record["version"] != FILE_VERSION:
            raise InputError(f"its format is version {record['version']!r}, from a later rtcs")
        if record.pop("sha256") != _checksum(record, tensors):
            raise InputError("its checksum is wrong")
        return Model(
            encoder=Encoder(Geometry(**record["geometry"]), part("encoder.")),
            sensor=Sensor.from_dict(record["sensor"]),
            decoder_shape=dict(record["decoder"]),
            decoder_weights=part("decoder."),
            training=dict(record["training"]),
            name=path.stem,
            files=(path,),
        )
    except (SafetensorError, OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is not a whole rtcs model ({cause}); copy it again, or check the name"
        ) from error
