"""The CPU executor: Numba loops over runs, steps, tiles and layers, and calls generated vector routines."""
