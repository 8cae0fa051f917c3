"""Schedules to code and formulas."""
