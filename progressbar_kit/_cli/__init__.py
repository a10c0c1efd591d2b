"""The command line: `run`, `status`, `watch` and the demo."""
