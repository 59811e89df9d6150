"""The sampling distribution of ordinary least squares."""
