"""The `watch` and `status` commands, which show recorded jobs from another shell.

`tail` reads the lines that a file has gained, and `lines` turns them back into events. `runs` sorts
the lines into bars and runs, `jobs` sorts those into jobs and judges their state, with the help of
`summary`, and `reader` keeps up with a file's last job. `view` draws one job in full, `sweep` finds
many, and `table` gives each a row. `command` has the arguments, the loops and the exit statuses.
"""
