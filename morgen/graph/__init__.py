"""Immutable expression nodes over named axes."""
