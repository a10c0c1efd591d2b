"""The `watch` command, which shows a recorded run from another shell.

`tail` reads the lines that a file has gained, `lines` turns them back into events, `runs` sorts
the events into runs, `view` draws a run, and `command` repeats all that until the run ends.
"""
