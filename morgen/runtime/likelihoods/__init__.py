"""Each likelihood: its `Loss` for the solvers, and its `Likelihood` for the statistics."""
