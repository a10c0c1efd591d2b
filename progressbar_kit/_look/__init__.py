"""Turns snapshots and events into lines. Start with `layout.py`.

There are three looks: `plain` for logs, `classic` for `Renderer`, and `smooth` for the default.
"""
