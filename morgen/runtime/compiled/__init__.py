"""Numba's loops, and all that touches LLVM."""
