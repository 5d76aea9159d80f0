"""Repair and the two convolutions: counts in, latents out."""
