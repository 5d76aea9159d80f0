"""Latents to spectral components and bands, in PyTorch."""
