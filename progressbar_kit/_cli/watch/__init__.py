"""The `watch` and `status` commands, which show recorded jobs from another shell.

`runs` sorts a record's lines into bars and runs, and `jobs` sorts those into jobs and judges them
by the rule in `summary`. `reader` keeps up with a file's last job, which `view` draws in full.
`sweep` finds many jobs, `row` words each, and `table` lays them out. `command` has the arguments,
the loops and the exit statuses.
"""
