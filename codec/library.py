"""Finding the model that made a stream."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from codec.errors import InputError
from codec.model import (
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
    Encoders that were once packaged are always found.
    """

    def __init__(self, models: Models = None) -> None:
        several = isinstance(models, Sequence) and not isinstance(models, str)
        sources: list = [] if models is None else list(models) if several else [models]  # type: ignore[arg-type]
        folders = [item for item in sources if not isinstance(item, Model) and Path(item).is_dir()]
        self._folders = list(map(Path, folders))
        self._named = [load_model(item) for item in sources if item not in folders]
        self._found: dict[int, Model | None] = {}

    def __getitem__(self, identity: int) -> Model:
        model = self.get(identity)
        if model is not None:
            return model
        held = ", ".join(f"{model.name} is {model.encoder.identity:06x}" for model in self._named)
        raise InputError(
            f"the stream was made by encoder {identity:06x}, but "
            f"{held or 'no model at hand has it'}; give its model, or a folder of models, with -m"
        )

    def get(self, identity: int) -> Model | None:
        if identity not in self._found:
            matches = (model for model in self._models() if model.encoder.identity == identity)
            self._found[identity] = next(matches, None)
        return self._found[identity]

    @property
    def files(self) -> list[Path]:
        """Those of the models named or used so far, which no output may replace."""
        models = [*self._named, *filter(None, self._found.values())]
        return [file for model in models for file in model.files]

    def _models(self) -> Iterator[Model]:
        yield from self._named
        for folder in self._folders:
            for path in sorted(folder.iterdir()):
                # A folder may hold other files, and other programs' safetensors.
                with suppress(InputError, OSError):
                    if path.is_file() and is_model_file(path):
                        yield load_model(path)
        if self._folders or not self._named:
            for name in sorted(packaged_names(), key=lambda name: name != DEFAULT_MODEL):
                yield load_model(name)
        yield from map(load_model, sorted(SUPERSEDED.glob(f"*{ENDING}")))
