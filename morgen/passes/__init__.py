"""Graph to graph: stable forms, derivatives, structure and evaluation order."""
