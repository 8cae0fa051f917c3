"""The code that generated modules run on: checks, solvers and statistics.

A loaded module imports it. A standalone one carries a copy of the definitions that it reaches, in
one namespace. So these files import only NumPy, the standard library and names from each other,
and no top-level name repeats.
"""
