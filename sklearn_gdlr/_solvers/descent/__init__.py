"""The solvers with a learning rate."""
