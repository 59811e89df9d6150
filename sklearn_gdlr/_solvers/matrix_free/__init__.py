"""Least squares and ridge regression from passes over the rows alone."""
