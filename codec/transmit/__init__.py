"""From a cube to its stream, around the core's bit-true model."""

from codec.transmit.bit_true import encode_counts

__all__ = ["encode_counts"]
