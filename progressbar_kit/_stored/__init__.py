"""What outlasts a process: `state_dict`, the `remember` file and records."""
