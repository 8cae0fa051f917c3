"""What only the short files use: whole arrays, and one dense Jacobian."""
