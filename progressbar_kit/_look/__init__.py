"""Turns snapshots and events into lines. Start with `layout.py`."""
