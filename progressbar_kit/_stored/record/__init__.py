"""The `record` option: the lines of a record, when they are written, and the file they go to."""
