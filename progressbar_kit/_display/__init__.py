"""Decides when and where a bar's events are shown, and writes them from one background thread.

An event goes from `display` to the bar's `panel`, which paces it, and on to one of the `streams`.
A stream that the job writes to as well takes turns with the job through `sharing`.
"""
