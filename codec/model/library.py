"""Finding the model that made a stream."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from codec.errors import InputError
from codec.model.file import (
    DEFAULT_MODEL,
    ENDING,
    PACKAGED,
    Model,
    ModelSource,
    is_model_file,
    load_model,
    packaged_names,
)

Models = ModelSource | Sequence[ModelSource] | None
SUPERSEDED = PACKAGED / "superseded"


class Library:
    """Models by encoder identity.

    Given nothing it holds the packaged models. Given a folder it holds those too, after the
    folder's own. Given models by name, it holds only them, so that a wrong one is an error.
    Encoders that were once packaged are always found. Of models that share an identity and differ
    only in their decoders, the first is used.
    """

    def __init__(self, models: Models = None) -> None:
        several = isinstance(models, Sequence) and not isinstance(models, str)
        sources: list = [] if models is None else list(models) if several else [models]  # type: ignore[arg-type]
        folders = [item for item in sources if not isinstance(item, Model) and Path(item).is_dir()]
        self._folders = list(map(Path, folders))
        self._named = [load_model(item) for item in sources if item not in folders]
        self._found: dict[int, Model | None] = {}

    def get(self, identity: int) -> Model | None:
        if identity not in self._found:
            matches = [model for model in self._own if model.encoder.identity == identity]
            _check_alike(matches)
            packaged = (model for model in self._packaged() if model.encoder.identity == identity)
            self._found[identity] = matches[0] if matches else next(packaged, None)
        return self._found[identity]

    def why_unknown(self, identity: int) -> str:
        held = ", ".join(f"{model.name} is {model.encoder.identity:06x}" for model in self._named)
        return (
            f"they were made by encoder {identity:06x}, but "
            f"{held or 'no model at hand has it'}; give its model, or a folder of models, with -m"
        )

    @property
    def files(self) -> list[Path]:
        """Those of the models named or used so far, which no output may replace."""
        models = [*self._named, *filter(None, self._found.values())]
        return [file for model in models for file in model.files]

    @cached_property
    def _own(self) -> list[Model]:
        models = list(self._named)
        for folder in self._folders:
            for path in sorted(folder.iterdir()):
                # A folder may hold other files, and other programs' safetensors.
                with suppress(InputError, OSError):
                    if path.is_file() and is_model_file(path):
                        models.append(load_model(path))
        return models

    def _packaged(self) -> Iterator[Model]:
        if self._folders or not self._named:
            yield from map(load_model, sorted(packaged_names(), key=DEFAULT_MODEL.__ne__))
        yield from _superseded()


@cache
def _superseded() -> list[Model]:
    return [load_model(path) for path in sorted(SUPERSEDED.glob(f"*{ENDING}"))]


def _check_alike(models: list[Model]) -> None:
    """An identity covers the encoder's integers, but not what they mean."""

    def meaning(model: Model) -> tuple:
        sensor = model.sensor
        return sensor.gain, sensor.offset, sensor.blank_bands, sensor.metadata

    for other in models[1:]:
        if meaning(other) != meaning(models[0]):
            first, second = (str(m.files[0]) if m.files else m.name for m in (models[0], other))
            raise InputError(
                f"{first} and {second} share the identity {other.encoder.identity:06x} but differ "
                "in units or bands, and the stream does not say which made it; name that one alone"
            )
