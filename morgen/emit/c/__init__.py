"""The C target: one header for a problem."""
