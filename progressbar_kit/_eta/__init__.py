"""Compute the speed and the time left from times that are passed in. Start with `eta.py`."""
