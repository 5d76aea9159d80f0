"""Fitting a model to sample cubes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from codec.cubes import open_cube
from codec.cubes.opening import Nodata, Wavelengths
from codec.model.file import Model, ModelSource, load_model
from codec.output import PathLike
from quant.fit import Fit
from quant.options import FitOptions
from rtcs.api.encoding import CubeSource
from rtcs.progress import progress_bar


def fit(
    cubes: CubeSource | Sequence[CubeSource],
    *,
    nodata: Nodata = None,
    wavelengths: Wavelengths = None,
    from_model: ModelSource | None = None,
    encoder: PathLike | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Model:
    """A model for the sensor that made `cubes`. `options` are the fields of `FitOptions`.

    `from_model` goes on from a model, and `encoder` takes float weights from an .npz file. With
    `checkpoint`, an interrupted call resumes when it is repeated; the caller removes that file.
    """
    sources = cubes if isinstance(cubes, list | tuple) else [cubes]
    fitting = Fit(
        [open_cube(source, nodata=nodata, wavelengths=wavelengths) for source in sources],  # type: ignore[arg-type]
        FitOptions(**options),
        start=None if from_model is None else load_model(from_model),
        encoder_file=None if encoder is None else Path(encoder),
    )
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    with progress_bar("training", 1, shown=progress, bar_format=layout) as bar:

        def advance(share: float, loss: float) -> None:
            bar.set_postfix_str(f"best validation loss {loss:.3f}", refresh=False)
            bar.update(share - bar.n)

        fitting.train(advance, None if checkpoint is None else Path(checkpoint))
    return fitting.model()
