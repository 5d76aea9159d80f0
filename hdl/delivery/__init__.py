"""The files that an integrator receives beside the Verilog."""
