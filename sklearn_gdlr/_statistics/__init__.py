"""Statistics of the rows that merge exactly across blocks, chunks and machines."""
