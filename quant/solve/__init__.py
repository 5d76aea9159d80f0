"""The closed form: kernels, their integer weights, the linear decoder and the code tables."""
