"""The job's side of a bar: how a run starts and ends, its loops, its epochs and its callbacks."""
