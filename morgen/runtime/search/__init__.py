"""Starts for nonlinear parameters."""
