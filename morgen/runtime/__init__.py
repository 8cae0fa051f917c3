"""The code that generated modules carry: checks, solvers and statistics.

A module receives the top-level definitions that it reaches, in one namespace. So these files
import only NumPy, the standard library and names from each other, and no top-level name repeats.
"""
