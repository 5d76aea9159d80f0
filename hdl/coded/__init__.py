"""The coded mode's stage: codec.rate_control and codec.entropy in hardware."""
