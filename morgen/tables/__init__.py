"""Fit a table: read a file or a frame, bind its columns to a model's names, and run the fit."""
