"""Keeps the job's own output whole on a terminal or in a file that its bars also write to.

A `tap` sees each write of the job's, and the `channel` decides whose turn it is. On a terminal,
the `screen` makes the escape codes, and the `cursor` knows where the job's text has ended.
"""
