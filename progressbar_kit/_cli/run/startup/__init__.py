"""`run` puts this folder on PYTHONPATH, so no name in it may hide a module of the job."""
