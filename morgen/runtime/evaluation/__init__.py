"""The model, the cost and their derivatives over many rows: in blocks, and on threads."""
