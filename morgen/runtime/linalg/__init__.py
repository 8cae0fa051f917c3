"""Quadratic models, their factorisations, the step within bounds, and the covariance."""
