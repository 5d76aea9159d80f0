"""What a received scene holds: its latents, losses, labels and quality mask."""
