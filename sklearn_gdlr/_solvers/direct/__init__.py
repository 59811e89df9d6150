"""Least squares and ridge regression from a factor."""
