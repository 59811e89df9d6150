"""The L1 penalty and bounds."""
