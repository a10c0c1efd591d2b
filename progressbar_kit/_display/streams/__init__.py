"""The places where bars are shown: a terminal, a log, JSON lines, a logger, a notebook."""
