"""Estimates of size and clock rate, from Yosys and nextpnr."""
