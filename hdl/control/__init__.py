"""What software and upsets touch: registers, the weight loader and recovery."""
