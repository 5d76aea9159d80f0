"""Latents to bits and back: the fixed-rate compander and the entropy coder."""
