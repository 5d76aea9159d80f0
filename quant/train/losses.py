"""How far reconstructions [crop, line, pixel, band] are from their originals."""

from torch import Tensor

from quant.options import FitOptions

ANGLE_WEIGHT, L1_ANGLE_WEIGHT = 10.0, 0.1
SHARED_ERROR = 0.2  # Keeps a flat crop, whose own error is tiny, from ruling the batch.
ROUNDING_ERROR = 1 / 12
RATE_WEIGHT = 1.2  # Doubling the bits buys about 3.6 dB.


def distortion(
    decoded: Tensor, original: Tensor, steps: Tensor, options: FitOptions, peak: float
) -> Tensor:
    """`steps[crop, stripe]` are the quantiser's, and `peak` is the largest count."""
    error = decoded - original
    squares = error * error
    if options.loss == "l1":
        loss, weight = error.abs().mean() / peak, L1_ANGLE_WEIGHT
    else:
        bands = squares.mean(dim=(1, 2))
        expected = steps[:, :1].clamp(min=1) ** 1.5
        shared = SHARED_ERROR * expected * (bands.detach() / expected).mean(dim=0)
        loss, weight = (bands + shared + ROUNDING_ERROR).log().mean(), ANGLE_WEIGHT
    if options.angle_weight is not None:
        weight = options.angle_weight
    return loss + weight * _mean_angle(original, error, squares) if weight else loss


def rate_cost(bits: Tensor) -> Tensor:
    return RATE_WEIGHT * bits.log().mean()


def _mean_angle(original: Tensor, error: Tensor, squares: Tensor) -> Tensor:
    """In radians. Taken from the error, since the arc cosine of nearly 1 has no usable gradient."""
    power = (original * original).sum(dim=-1)
    length = (power + 1).sqrt()
    along = (original * error).sum(dim=-1) / length
    across = ((squares.sum(dim=-1) - along * along).clamp(min=0) + 1e-7 * power + 1e-3).sqrt()
    return (across.atan2(length + along) * (power > 1)).mean()
