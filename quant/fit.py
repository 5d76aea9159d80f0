"""From sample cubes to a model: the closed form, then training."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from codec.cubes import Cube
from codec.errors import InputError
from codec.model.file import Model
from decoder.network.reconstructor import Reconstructor, build_reconstructor
from quant.data.augment import draw_crops
from quant.data.calibration import calibrate
from quant.data.samples import Samples
from quant.data.statistics import STATISTICS_PIXELS, measure_statistics
from quant.options import FitOptions
from quant.solve.code_tables import allocate_mantissas, fit_contexts
from quant.solve.imported import read_kernels
from quant.solve.kernels import design_kernels, random_kernels
from quant.solve.quantise import quantise_kernels, without_bands
from quant.solve.synthesis import describe_scenes, solve_decoder

CHECKPOINT_SECONDS = 30
ADAPTING_RATE_FACTOR = (
    0.25  # At the full learning rate, a few samples wipe out what a model has learnt.
)
ENCODER_OPTIONS = ("rate", "coded", "kernel", "lines", "stride", "components", "bands", "bits")

Progress = Callable[[float, float], object]  # The share that is done, and the best loss so far.


class Fit:
    """Construction solves the closed form, `train` improves on it, and `model` is the result.

    `start` is a model to go on from. `encoder_file` holds float weights for quant.solve.imported.
    """

    def __init__(
        self,
        cubes: Sequence[Cube],
        options: FitOptions,
        *,
        start: Model | None = None,
        encoder_file: Path | None = None,
    ) -> None:
        if not cubes:
            raise InputError("there is nothing to fit on; give at least one cube")
        _check_start(options, start, encoder_file)
        options = replace(options, decoder_only=True) if encoder_file else options
        self.options = options = options.resolved()
        self._sensor, geometry = (
            (start.sensor, start.geometry) if start else calibrate(cubes, options)
        )
        self._samples = samples = Samples(cubes, self._sensor, geometry, options.seed)
        random = np.random.default_rng(options.seed)
        count = min(STATISTICS_PIXELS, 8 * sum(piece[..., 0].numel() for piece in samples.pieces))
        crops = draw_crops(
            samples, random, max(count // samples.side**2, 32), augment=options.augment
        )
        wanted = 2 * geometry.latents // (geometry.lines * geometry.stride)
        self._statistics = measure_statistics(
            crops, geometry.components if geometry.kernel == "factored" else wanted
        )
        self._record: dict[str, object] = {"steps": 0}
        self._rate_factor = 1.0
        if start is not None:
            self._sensor.check_scale(cubes[0].name, float(crops.abs().max()))
            self._encoder, self._decoder = start.encoder, self._decoder_from(start)
            return
        if encoder_file is not None:
            kernels = read_kernels(encoder_file, geometry, self._sensor.peak)
        elif options.starts_at_random:
            kernels = random_kernels(geometry, options.seed)
        else:
            trains_network = options.steps > 0 and options.decoder != "linear"
            kernels = design_kernels(self._statistics, geometry, for_network=trains_network)
        self._encoder = quantise_kernels(kernels, crops, noisy=options.noise_db is not None)
        self._decoder = solve_decoder(self._encoder, self._statistics, options)
        if not geometry.coded and self._decoder.synthesis is not None:
            self._encoder = allocate_mantissas(self._encoder, self._decoder, crops)

    def train(self, progress: Progress | None = None, checkpoint: Path | None = None) -> None:
        """If `checkpoint` exists, go on from it. It is kept fresh, also on an interrupt."""
        if not self.options.steps:
            return
        # Brevitas takes seconds to import, which the closed form alone need not wait for.
        from quant.train.checkpoint import resume, save_checkpoint
        from quant.train.training import Training

        self.training = training = Training(
            self._encoder,
            self._decoder,
            self._samples,
            self._statistics,
            self.options,
            self._rate_factor,
        )
        signature = self._signature()
        if checkpoint is not None and checkpoint.exists():
            resume(checkpoint, training, signature)
        saved = time.monotonic()
        try:
            for _ in training.run():
                if progress is not None:
                    progress(training.progress, training.best_loss)
                if checkpoint is not None and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    save_checkpoint(checkpoint, training, signature)
                    saved = time.monotonic()
        except KeyboardInterrupt:
            if checkpoint is not None:
                save_checkpoint(checkpoint, training, signature)
            raise
        self._encoder, self._decoder = training.integer_encoder(), training.decoder
        self._record = {"steps": training.iteration, "validation_loss": training.best_loss}

    def model(self) -> Model:
        encoder = without_bands(self._encoder, self._sensor.blank_bands)
        if encoder.geometry.coded and not self.options.decoder_only:
            encoder = fit_contexts(encoder, self._samples.pieces)
        options = {name: value for name, value in asdict(self.options).items() if name != "bands"}
        return Model(
            encoder=encoder,
            sensor=self._sensor,
            training=options | self._record,
            **self._decoder.saved(),
        )

    def _decoder_from(self, start: Model) -> Reconstructor:
        if self.options.decoder not in (None, start.decoder_shape.get("name")):
            return solve_decoder(start.encoder, self._statistics, self.options)
        decoder, self._rate_factor = build_reconstructor(start), ADAPTING_RATE_FACTOR
        describe_scenes(decoder, self._statistics)
        return decoder

    def _signature(self) -> str:
        digest = hashlib.sha256(repr((self.options, self._sensor)).encode())
        digest.update(self._statistics.crops[:8].numpy().tobytes())
        digest.update(repr((self._decoder.shape, self._encoder.identity)).encode())
        return digest.hexdigest()


def _check_start(options: FitOptions, start: Model | None, encoder_file: Path | None) -> None:
    if start is not None and encoder_file is not None:
        raise InputError("--from and --encoder each give the encoder; use one of them")
    if options.decoder_only and start is None and encoder_file is None:
        raise InputError("--decoder-only needs an encoder to keep; give a model with --from")
    fixed: tuple[str, ...] = ()
    if start is not None:
        fixed = ENCODER_OPTIONS
    elif encoder_file is not None:
        fixed = ("rate", "coded", "kernel", "lines", "components")
    for name in fixed:
        value = getattr(options, name)
        if value not in (None, False) and not (
            start and value == getattr(start.geometry, name, None)
        ):
            flag = "--from" if start else "--encoder"
            raise InputError(
                f"{flag} fixes the encoder's shape, so --{name} cannot apply; drop one"
            )
    if fixed and (options.recipe == "paper" or options.start == "random"):
        raise InputError("a random start cannot go on from given weights; drop one of the two")
