"""Errors, intervals, criteria and the summary."""
