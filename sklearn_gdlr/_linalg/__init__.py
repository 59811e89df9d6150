"""Linear algebra on small matrices, and array API helpers."""
