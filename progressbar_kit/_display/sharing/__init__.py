"""Keeps the job's own output whole on a terminal or in a file that its bars also write to.

A `tap` sees each write of the job's, and the `channel` decides whose turn it is. On a terminal,
the `screen` makes the escape codes, and the `cursor` knows where the job's text has ended.

Child processes, C code and `sys.stdout.buffer` write past the taps, and so does all that came
before the bar. If they leave a line unfinished, a line of ours may continue it or come before it,
and may erase it if it ends in a carriage return. After a fatal signal the block stays, since only a
signal handler could erase it, and those are the job's.
"""
