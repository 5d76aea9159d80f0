"""Latents to data words. A core has one coder."""
