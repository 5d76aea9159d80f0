"""The integer encoder: its tables, repair and the two convolutions."""

from codec.encoder.encoder import Encoder
from codec.encoder.tables import tensor_shapes

__all__ = ["Encoder", "tensor_shapes"]
