"""`fit_many`: many independent fits."""
