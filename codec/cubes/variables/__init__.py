"""Cubes among the variables of MATLAB, HDF5 and NetCDF files."""
