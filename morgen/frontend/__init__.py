"""From SymPy or text to a checked `Declaration`."""
