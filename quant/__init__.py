"""Fitting: the closed form, Brevitas QAT, and ONNX export."""
