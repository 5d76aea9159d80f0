"""Everything that can be asked of a fit."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args, get_origin

from codec.errors import InputError, check_range
from codec.geometry import MAX_COMPONENTS, MAX_LATENTS, Geometry, Kernel
from decoder.network.shape import DecoderName

DEFAULT_RATE = 0.01
RATE_RANGE = (0.0025, 0.2)
DEFAULT_STEPS = 6000
CODED_COMPONENTS = 24
CODED_SHARE = 13 / 24  # Of the components' coefficients: the rest are all but always zero.


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """None means the recipe's default, or with a starting model that model's own.

    rate: latents per input value. coded: fit a coded model instead.
    components: the most that the factored kernel may use.
    bands: those to keep, counted from 0. By default, all but a header's bad bands.
    bits: the core's input width. By default, 16 times the largest count fits.
    branches: which of the network's two streams to build. One alone is twice as deep.
    recipe: "paper" is the paper's own: dense kernel, random start, AdamW, L1 and angle loss,
        masked inputs, stripes decoded alone, stride 2 above 1%. An option that is given wins.
    start: "random" keeps the encoder at random weights and fits only a decoder for it.
    loss: "psnr" is the mean logarithm of each band's squared error, "l1" the paper's.
    angle_weight: of the mean spectral angle, in radians, that is added to the loss.
    masked: the share of training crops that lose a run of bands.
    noise_db: add Gaussian noise to the latents, this far below their mean power.
    quantisation: "post" trains in floating point and rounds at the end.
    minutes: stop after this long instead of after `steps`. The result then depends on the machine.
    """

    rate: float | None = None
    coded: bool = False
    kernel: Kernel | None = None
    lines: int | None = None
    stride: int | None = None
    components: int | None = None
    bands: tuple[int, ...] | None = None
    bits: int | None = None
    decoder: DecoderName | None = None
    branches: Literal["both", "narrow", "wide"] = "both"
    recipe: Literal["rtcs", "paper"] = "rtcs"
    start: Literal["closed-form", "random"] | None = None
    decoder_only: bool = False
    loss: Literal["psnr", "l1"] | None = None
    angle_weight: float | None = None
    optimiser: Literal["muon", "adamw"] | None = None
    augment: bool = True
    masked: float | None = None
    noise_db: float | None = None
    quantisation: Literal["aware", "post"] = "aware"
    steps: int = DEFAULT_STEPS
    minutes: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_range("steps", self.steps, 0, 10**8)
        check_range("seed", self.seed, 0, 2**32 - 1)
        if self.components is not None:
            check_range("components", self.components, 1, MAX_COMPONENTS)
        if self.rate is not None and self.coded:
            raise InputError("a model has a fixed rate or is coded; give --rate or --coded")
        for name, (least, most) in {
            "rate": RATE_RANGE,
            "masked": (0, 1),
            "noise_db": (0, 100),
            "angle_weight": (0, 1000),
            "minutes": (0, 1e6),
        }.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                scale, unit = (100, "%") if name == "rate" else (1, "")
                raise InputError(
                    f"{name} must be from {least * scale:g}{unit} to {most * scale:g}{unit}, "
                    f"got {value * scale:g}{unit}"
                )
        for field in fields(self):
            value, allowed = getattr(self, field.name), CHOICES.get(field.name)
            if allowed and value not in (*allowed, field.default):
                raise InputError(f"{field.name} must be one of {allowed}, got {value!r}")
        if self.recipe == "paper" and (self.coded or self.decoder == "linear"):
            raise InputError("the paper's recipe has a fixed rate and a network; drop --recipe")

    def resolved(self) -> "FitOptions":
        """With the recipe's choice for each option that was not given."""
        choices: dict[str, Any] = {"loss": "psnr", "optimiser": "muon", "masked": 0.0}
        if self.recipe == "paper":
            side = 2 if (self.rate or DEFAULT_RATE) > DEFAULT_RATE else 4
            choices = {"loss": "l1", "optimiser": "adamw", "masked": 0.2}
            choices |= {"kernel": "dense", "stride": side, "lines": side, "decoder": "paper"}
        return replace(
            self, **{name: value for name, value in choices.items() if getattr(self, name) is None}
        )

    @property
    def starts_at_random(self) -> bool:
        return self.start == "random" or (self.recipe == "paper" and self.start is None)

    def geometry(self, bands: int, bits: int, *, signed: bool) -> Geometry:
        """With the most components that the kernel may use."""
        lines = 4 if self.lines is None else self.lines
        stride = 4 if self.stride is None else self.stride
        least = Geometry(
            bands=bands,
            components=bands if self.kernel == "dense" else 1,
            latents=1,
            kernel=self.kernel or "factored",
            lines=lines,
            stride=stride,
            pad=2 if stride == 4 else 4,
            bits=bits,
            signed=signed,
            coded=self.coded,
        )
        cells = lines * stride
        if self.coded:
            components = min(self.components or CODED_COMPONENTS, bands)
            share = CODED_SHARE if components > CODED_COMPONENTS / 2 else 1
            latents = math.ceil(components * cells * share)
        else:
            rate = self.rate or DEFAULT_RATE
            # Rounded down as in the paper, unless that wastes nearly a whole latent.
            latents = min(max(int(rate * bands * cells + 0.2), 1), MAX_LATENTS)
            usual = max(round(8 * (rate / DEFAULT_RATE) ** 0.43), math.ceil(1.5 * latents / cells))
            components = min(self.components or usual, bands, latents, MAX_COMPONENTS)
        if least.kernel == "dense":
            return replace(least, latents=latents)
        if components * cells < latents:
            raise InputError(
                f"{components} components give at most {components * cells} latents, but the rate "
                f"asks for {latents}; raise --components"
            )
        return replace(least, components=components, latents=latents)


# The values of each option that is one of a few names.
CHOICES = {
    field.name: get_args(kind)
    for field in fields(FitOptions)
    for kind in (field.type, *get_args(field.type))
    if get_origin(kind) is Literal
}
