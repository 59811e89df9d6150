"""Data sources and block storage.

Data is accessed in one way: map a kernel over blocks of rows, and merge the results.
"""
