"""Runs of the emitted Verilog: cocotb benches and whole scenes."""
