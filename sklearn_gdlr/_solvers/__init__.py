"""The algorithms. Each is a generator of iterates, and `run_solver` drives them all."""
