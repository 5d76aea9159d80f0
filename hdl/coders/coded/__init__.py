"""The coded mode's stage: codec.transmit.rate_control and codec.coding.entropy in hardware."""
