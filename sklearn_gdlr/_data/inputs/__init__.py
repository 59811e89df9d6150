"""The input boundary: from what users pass to a `Dataset`."""
