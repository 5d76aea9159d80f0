"""From a ground station's bytes to packets, stripes and scenes."""
