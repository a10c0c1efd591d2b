"""What `progressbar-kit run` does to the libraries of a job that has never heard of us.

`follow` hooks each library as it is imported. The modules named after the frameworks then add our
integration, in a form that leaves nothing in the job's checkpoints.
"""
