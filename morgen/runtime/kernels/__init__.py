"""Functions that the mathematics of a module calls."""
