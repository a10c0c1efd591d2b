"""The course of a run, on the side of the job: its phases, loops and callbacks."""
