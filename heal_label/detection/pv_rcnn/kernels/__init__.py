"""The hot loops, on NumPy arrays, compiled by numba at first use."""
