"""The `run` command, which starts any job with its tqdm bars drawn as ours, and records its end.

`command` starts the job and waits for it, `job_record` writes the job's own lines of the record,
and `startup` is the folder that every Python under the job gets on its path.
"""
