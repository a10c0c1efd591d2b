"""What a bar counts and knows. Nothing here writes any output or starts a thread.

Read `run.py` first, and then by subject:

- the count: `counter`, `meter`, `position`, `time_left`;
- epochs: `epochs`, `epoch_loop`, `owners`, `resume`, `hooks`;
- tracked loops: `wrapper`, `loops`, `passes`, `open_passes`, `shortcut`, `lengths`;
- values: `reporting`, `metrics`, `means`, `placement`, `tallies`, `stages`, `best`, `scalars`;
- what leaves the core: `events`, `lines`, `output`, `warnings`.

These words have one meaning throughout:

pass
    One trip through a tracked iterable. Several `for` statements or threads may share one.
in hand
    An item that a loop's body is working on. It is counted when the body is through with it.
sample
    One reading of the count and the clock. A fast loop takes one only now and then.
owner
    What will end the current epoch: a caller, a pass or the count.
baseline
    A value that was given before the first step, and so belongs to no epoch.
line
    Output that stays, such as an epoch's, as against a *frame*, which the next one replaces.
"""
