"""Fitting: the closed form, Brevitas QAT, and ONNX export."""

import warnings

# On import, Brevitas misses an optional package for a feature that is not used here.
warnings.filterwarnings("ignore", "fast_hadamard_transform package not found")
